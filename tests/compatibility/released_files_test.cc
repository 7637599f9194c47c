// Every file that a release wrote opens in this one, and gives its answers.
// freeze.py records the files of a format version.

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "rnnvm/rnnvm.hpp"
#include "schema/format.h"
#include "schema/map_code.h"
#include "schema/opcodes.h"
#include "schema/operands.h"
#include "schema/program_generated.h"
#include "tests/support/command_test_base.h"
#include "tools/cli/numpy_format.h"

namespace rnnvm::testing {
namespace {

using std::filesystem::path;

path Root() { return RNNVM_SOURCE_DIR "/tests/compatibility"; }

// Those that hold this file, such as "format1/lstm".
Words FoldersWith(const std::string& file) {
  Words names;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(Root())) {
    if (entry.path().filename() == file)
      names.push_back(entry.path().parent_path().lexically_relative(Root()));
  }
  std::ranges::sort(names);
  return names;
}

std::string TestName(const ::testing::TestParamInfo<std::string>& test) {
  return absl::StrReplaceAll(test.param, {{"/", "_"}});
}

class ReleasedProgram : public CommandTest,
                        public ::testing::WithParamInterface<std::string> {
 protected:
  static std::string File(const char* name) {
    return Root() / GetParam() / name;
  }
};

TEST_P(ReleasedProgram, GivesItsAnswers) {
  Words words = {"check", File("program.rvm"), File("inputs.npz"), "--expect",
                 File("outputs.npz")};
  if (std::filesystem::exists(File("whole.state")))
    words.emplace_back("--steps");
  const auto expect_match = [&](Words flags) {
    flags.insert(flags.begin(), words.begin(), words.end());
    const Outcome outcome = Command(flags);
    EXPECT_EQ(outcome.status, 0) << flags.back() << ": " << outcome.err;
  };
  expect_match({"--device=reference"});
  // With int8 weights the CPU rounds the activations too, which reach 1.
  if (GetParam().ends_with("int8")) words.emplace_back("--atol=0.02");
  expect_match({"--device=cpu"});
}

INSTANTIATE_TEST_SUITE_P(Files, ReleasedProgram,
                         ::testing::ValuesIn(FoldersWith("program.rvm")),
                         TestName);

// These programs map one f32 input to one f32 output.
class ReleasedState : public ReleasedProgram {
 protected:
  void SetUp() override {
    ReleasedProgram::SetUp();
    context = *Program::Load(File("program.rvm"))->CreateContext();
    inputs_ = cli::ReadArrays(File("inputs.npz")).value().at(0);
    answers_ = cli::ReadArrays(File("outputs.npz")).value().at(0);
  }

  static std::vector<std::byte> Saved(const char* name) {
    const std::string contents = Contents(File(name));
    const auto bytes = std::as_bytes(std::span(contents));
    return {bytes.begin(), bytes.end()};
  }

  void ExpectAnswerOfCall(int64_t call) {
    const int64_t calls = inputs_.shape[0];
    rnnvm_input input = {&inputs_.bytes[inputs_.bytes.size() / calls * call],
                         RNNVM_F32,
                         static_cast<int32_t>(inputs_.shape.size() - 1)};
    std::ranges::copy(std::span(inputs_.shape).subspan(1), input.shape);
    rnnvm_output output = {};
    ASSERT_TRUE(context.Run(input, output));
    const std::vector<double> all = Elements(answers_);
    const size_t count = all.size() / calls;
    const std::span<const float> got = rnnvm::Elements<float>(output);
    EXPECT_THAT(std::vector<double>(got.begin(), got.end()),
                ::testing::Pointwise(::testing::DoubleNear(1e-5),
                                     std::vector(&all[call * count],
                                                 &all[call * count] + count)));
  }

  Context context;

 private:
  cli::Array inputs_;
  cli::Array answers_;
};

TEST_P(ReleasedState, ContinuesItsStream) {
  ASSERT_TRUE(context.RestoreState(Saved("whole.state")));
  ExpectAnswerOfCall(1);
  ExpectAnswerOfCall(2);
}

class ReleasedRow : public ReleasedState {};

TEST_P(ReleasedRow, ContinuesItsStream) {
  ExpectAnswerOfCall(0);
  ASSERT_TRUE(context.ResetRow(0));
  ASSERT_TRUE(context.RestoreRow(0, Saved("row0.state")));
  ExpectAnswerOfCall(1);
}

INSTANTIATE_TEST_SUITE_P(Files, ReleasedState,
                         ::testing::ValuesIn(FoldersWith("whole.state")),
                         TestName);
INSTANTIATE_TEST_SUITE_P(Files, ReleasedRow,
                         ::testing::ValuesIn(FoldersWith("row0.state")),
                         TestName);

// The numbers that the files use, of each kind that a file can store.
struct Census {
  std::set<int64_t> versions, dtypes, opcodes, functions, activations, cells,
      reductions, scatters;

  void Add(const fb::Program& program) {
    versions.insert(program.format_version() - 1);
    for (const fb::Register* each : *program.registers())
      dtypes.insert(each->dtype());
    for (const fb::Instruction* each : *program.instructions()) {
      opcodes.insert(each->opcode());
      if (each->ints() != nullptr)
        Add(static_cast<Opcode>(each->opcode()), *each->ints());
    }
  }

  void Add(Opcode opcode, const flatbuffers::Vector<int64_t>& ints) {
    if (opcode == Opcode::kMap) {
      const MapCode code(schema::Attributes{{ints.data(), ints.size()}});
      for (size_t k = 0; k < code.size(); ++k)
        functions.insert(static_cast<int64_t>(code[k].function));
    } else if (opcode == Opcode::kRecurrence) {
      cells.insert(ints[cell::kKind]);
      activations.insert(ints[cell::kGate]);
    } else if (opcode == Opcode::kMatMul) {
      activations.insert(ints[matmul::kActivation]);
    } else if (opcode == Opcode::kReduce) {
      reductions.insert(ints[reduce::kKind]);
    } else if (opcode == Opcode::kScatter) {
      scatters.insert(ints[scatter::kMode]);
    }
  }
};

std::vector<int64_t> Missing(const std::set<int64_t>& used, int64_t count) {
  std::vector<int64_t> missing;
  for (int64_t number = 0; number < count; ++number) {
    if (!used.contains(number)) missing.push_back(number);
  }
  return missing;
}

// A new number needs a new format version, and files that use it.
TEST(ReleasedFiles, UseEveryNumberOfTheFormat) {
  Census used;
  for (const std::string& folder : FoldersWith("program.rvm"))
    used.Add(*fb::GetProgram(Contents(Root() / folder / "program.rvm").data()));
  using ::testing::IsEmpty;
  constexpr uint32_t kReleased = schema::kReleasedFormatVersion;
  for (const int64_t number : Missing(used.opcodes, 256)) {
    const schema::OpcodeInfo* info = schema::FindOpcode(number);
    EXPECT_TRUE(info == nullptr || info->record->since > kReleased)
        << "opcode " << number;
  }
  EXPECT_THAT(Missing(used.versions, schema::kReleasedFormatVersion),
              IsEmpty());
  for (const int64_t number : Missing(used.dtypes, kDTypeCount))
    EXPECT_GT(InfoOf(static_cast<DType>(number)).since, kReleased)
        << "type " << number;
  for (const int64_t number : Missing(used.functions, kFunctions.size()))
    EXPECT_GT(kFunctions[number].since, kReleased) << kFunctions[number].name;
  EXPECT_THAT(Missing(used.activations, kActivationNames.size()), IsEmpty());
  EXPECT_THAT(Missing(used.cells, cell::kKindCount), IsEmpty());
  EXPECT_THAT(Missing(used.reductions, reduce::kKindCount), IsEmpty());
  EXPECT_THAT(Missing(used.scatters, scatter::kModeCount), IsEmpty());
}

}  // namespace
}  // namespace rnnvm::testing
