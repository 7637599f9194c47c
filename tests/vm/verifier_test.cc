#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "schema/format.h"
#include "schema/program_generated.h"
#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Value;
using testing::HasSubstr;
using Bytes = std::vector<std::byte>;

Bytes SoundFile() {
  const Program program = Compile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), 2, 3});
    const Value y = b.Recurrence(Layer(b, cell::kLstm, x, 2)).y;
    const Value mixed = b.Conv(y, Weights(b, {2, 2, 2}, 1), {}, 1, {});
    const Value best = b.TopK(mixed, 1, 1, true).second;
    b.AddOutput("y",
                b.Softmax(b.Gather(Weights(b, {2, 2}, 2), best, 0), -1, false));
  });
  return {program.bytes().begin(), program.bytes().end()};
}

const fb::Instruction& Find(const Bytes& file, Opcode opcode) {
  const auto& instructions = *fb::GetProgram(file.data())->instructions();
  return **std::find_if(instructions.begin(), instructions.end(),
                        [&](const fb::Instruction* each) {
                          return each->opcode() == static_cast<int>(opcode);
                        });
}

template <typename T>
void Overwrite(const flatbuffers::Vector<T>* vector, int index, T value) {
  const_cast<T*>(vector->data())[index] = value;
}

std::string Refusal(Bytes file) {
  schema::Seal(file);
  return Program::FromBytes(file).message();
}

TEST(Verifier, RefusesEveryTruncationAndFlippedBit) {
  const Bytes file = SoundFile();
  for (size_t k = 0; k < file.size(); ++k) {
    Bytes damaged = file;
    damaged[k] ^= std::byte{1} << k % 8;
    ASSERT_EQ(Program::FromBytes(damaged).code(), RNNVM_INVALID_PROGRAM) << k;
    ASSERT_EQ(Program::FromBytes(std::span(file).first(k)).code(),
              RNNVM_INVALID_PROGRAM)
        << k;
  }
}

TEST(Verifier, NamesBothVersionsOfANewerFile) {
  Bytes file = SoundFile();
  auto* root = flatbuffers::GetMutableRoot<flatbuffers::Table>(file.data());
  root->SetField<uint32_t>(fb::Program::VT_FORMAT_VERSION, 99, 0);
  EXPECT_THAT(
      Refusal(file),
      testing::AllOf(HasSubstr("version 99"),
                     HasSubstr("up to version " +
                               std::to_string(schema::kFormatVersion))));
}

Bytes AsVersion1(Bytes file) {
  flatbuffers::GetMutableRoot<flatbuffers::Table>(file.data())
      ->SetField<uint32_t>(fb::Program::VT_FORMAT_VERSION, 1, 0);
  return file;
}

// A FlatBuffers vector starts with its length.
template <typename T>
void Shorten(const flatbuffers::Vector<T>* vector, uint32_t size) {
  std::memcpy(const_cast<uint8_t*>(vector->Data()) - sizeof size, &size,
              sizeof size);
}

TEST(Verifier, GivesAnOlderFileTheTrailingOperandsThatItLacks) {
  const Program whole = Compile([](Builder& b) {
    b.AddOutput("y", b.MatMul(b.AddInput("x", DType::kF32, {2, 3}),
                              Weights(b, {3, 4}, 1)));
  });
  Bytes file(whole.bytes().begin(), whole.bytes().end());
  Shorten(Find(file, Opcode::kMatMul).tensors(), matmul::kBias);
  Shorten(Find(file, Opcode::kMatMul).floats(), 0);
  EXPECT_THAT(Refusal(file), HasSubstr("wrong number of operands"));
  file = AsVersion1(file);
  schema::Seal(file);
  const Result<Program> older = Program::FromBytes(file);
  ASSERT_TRUE(older) << older.message();
  const Tensor x = RandomTensor({2, 3}, 1);
  ExpectClose(Outputs(*older, {x}), Outputs(whole, {x}), 0);
  Shorten(Find(file, Opcode::kMatMul).tensors(), matmul::kB);
  EXPECT_THAT(Refusal(file), HasSubstr("operand is invalid"));
}

TEST(Verifier, RefusesAFunctionThatIsNewerThanItsFile) {
  for (const Function function : {Function::kLog, Function::kLog2}) {
    const Program program = Compile([&](Builder& b) {
      b.AddOutput("y", b.Map(function, {b.AddInput("x", DType::kF32, {2})}));
    });
    const Bytes file(program.bytes().begin(), program.bytes().end());
    EXPECT_EQ(Refusal(AsVersion1(file)).empty(), function == Function::kLog);
  }
}

TEST(Verifier, RefusesAWriteToAWeight) {
  const Bytes file = SoundFile();
  const auto* operands = Find(file, Opcode::kConv).tensors();
  Overwrite(operands, conv::kOut, operands->Get(conv::kWeights));
  EXPECT_THAT(Refusal(file), HasSubstr("read-only"));
}

TEST(Verifier, RefusesADescriptorThatDiffersFromItsSteps) {
  Bytes file = SoundFile();
  Overwrite<int64_t>(Find(file, Opcode::kRecurrence).ints(), cell::kReverse, 1);
  EXPECT_THAT(Refusal(file), HasSubstr("differs from its steps"));
  file = SoundFile();
  const auto* operands = Find(file, Opcode::kRecurrence).tensors();
  Overwrite(operands, recurrence::kW, operands->Get(recurrence::kR));
  EXPECT_THAT(Refusal(file), HasSubstr("differs from its steps"));
}

// Under the sanitizers, this is a test of safety too.
TEST(Verifier, SafetyDoesNotRestOnTheChecksum) {
  const Bytes file = SoundFile();
  const size_t checksum_at = schema::ChecksumOffset(file);
  rnnvm_options options = DefaultOptions();
  options.memory_limit = 1 << 20;
  options.instruction_budget = 1 << 16;
  std::mt19937 random(1);
  int loaded = 0;
  int stopped = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    Bytes damaged = file;
    damaged[random() % file.size() / 4 * 4] =
        static_cast<std::byte>(random() % 24);
    const uint64_t checksum = schema::FileChecksum(damaged, checksum_at);
    std::memcpy(&damaged[checksum_at], &checksum, sizeof checksum);
    const Result<Program> program = Program::FromBytes(damaged);
    if (!program) continue;
    ++loaded;
    options.device = trial % 2 == 0 ? RNNVM_DEVICE_CPU : RNNVM_DEVICE_REFERENCE;
    Context context = *program->CreateContext(options);
    stopped += TryRun(context, {RandomTensor({3, 2, 3}, trial)}).ok() ? 0 : 1;
  }
  // Each line of defence had work to do.
  EXPECT_GT(loaded, 1000);
  EXPECT_LT(loaded, 19000);
  EXPECT_GT(stopped, 100);
}

}  // namespace
}  // namespace rnnvm::test
