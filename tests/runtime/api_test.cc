// The parts of the API that depend on the platform.

#include <cstring>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "platform/target.h"
#include "tests/runtime/frozen_files.h"

namespace rnnvm::frozen {
namespace {

using testing::AnyOf;
using testing::HasSubstr;

// It maps f32[B, T, 3] to f32[B, T, 8].
std::string LstmPath() { return PathOf("format1/lstm", "program.rvm"); }

std::vector<float> AnswerOf(Context& context) {
  const Array input = ArraysOf("format1/lstm", "inputs.npz")[0];
  rnnvm_output output = {};
  EXPECT_TRUE(context.Run(input.Whole(), output));
  const std::span<const float> answer = Elements<float>(output);
  return {answer.begin(), answer.end()};
}

TEST(Api, TheKernelsUseTheVectorsOfTheTarget) {
  const std::string name = rnnvm_instruction_set();
#if defined(__wasm__)
  EXPECT_EQ(name, "simd128");
#elif defined(__arm__) || RNNVM_ARM64
  EXPECT_EQ(name, "neon");
#elif RNNVM_X86_64 && RNNVM_GNU
  EXPECT_EQ(name.starts_with("avx"), __builtin_cpu_supports("avx2") != 0)
      << name;
#else
  EXPECT_NE(name, "scalar");
#endif
}

TEST(Api, BorrowedBytesAreUsedInPlaceAndOutliveTheProgram) {
  const std::vector<std::byte> file = Contents(LstmPath());
  // The least alignment that is allowed.
  std::vector<int64_t> room(file.size() / 8 + 3);
  int64_t* start = room.data() +
                   (reinterpret_cast<uintptr_t>(room.data()) % 16 == 0 ? 1 : 0);
  std::memcpy(start, file.data(), file.size());
  Context context;
  {
    const Result<Program> program = Program::Borrow(
        std::as_bytes(std::span(start, room.size() - 1)).first(file.size()));
    ASSERT_TRUE(program) << program.message();
    EXPECT_EQ(static_cast<const void*>(program->bytes().data()), start);
    context = *program->CreateContext();
  }
  Context of_copy = *Program::FromBytes(file)->CreateContext();
  EXPECT_EQ(AnswerOf(context), AnswerOf(of_copy));
  EXPECT_EQ(std::memcmp(start, file.data(), file.size()), 0);
}

TEST(Api, BorrowedBytesAreVerifiedAndMustBeAligned) {
  std::vector<std::byte> file = Contents(LstmPath());
  file[file.size() / 2] ^= std::byte{1};
  EXPECT_EQ(Program::Borrow(file).code(), RNNVM_INVALID_PROGRAM);
  file[file.size() / 2] ^= std::byte{1};
  file.insert(file.begin(), 4, std::byte{0});
  const std::span<const std::byte> shifted = std::span(file).subspan(4);
  EXPECT_THAT(Program::Borrow(shifted).message(), HasSubstr("a multiple of 8"));
  EXPECT_TRUE(Program::FromBytes(shifted));
}

TEST(Api, APathIsUtf8) {
  const std::string path = RNNVM_ARRAYS_DIR "/größe 音.rvm";
  const std::u8string copy(path.begin(), path.end());
  // MinGW's copy_file refuses a file that exists, even with skip_existing.
  std::filesystem::remove(copy);
  std::filesystem::copy_file(LstmPath(), copy);
  const Result<Program> program = Program::Load(path);
  EXPECT_TRUE(program) << program.message();
  EXPECT_EQ(Program::Load(path + "x").code(), RNNVM_IO_ERROR);
  EXPECT_THAT(Program::Load(RNNVM_ARRAYS_DIR).message(),
              HasSubstr("not a regular file"));
}

// The bytes of the output, or of a temporary, come to a few more than a
// multiple of 2^32.
TEST(Api, SizesDoNotWrapAt32Bits) {
  const Result<Program> program = Program::Load(LstmPath());
  rnnvm_options options = DefaultOptions();
  // Where the sizes fit a size_t, this refuses them.
  if (sizeof(size_t) == 8) options.memory_limit = 1 << 28;
  for (int bits = 25; bits < 34; ++bits) {
    for (const int64_t batch : {1, 16, 1 << 14}) {
      Context context = *program->CreateContext(options);
      const rnnvm_input shape =
          Shape(RNNVM_F32, {batch, (int64_t{1} << bits) / batch + 1, 3});
      EXPECT_THAT(
          context.Reserve({&shape, 1}).code(),
          AnyOf(RNNVM_OUT_OF_MEMORY, RNNVM_LIMIT_EXCEEDED, RNNVM_INVALID_INPUT))
          << bits << " " << batch;
      EXPECT_FALSE(AnswerOf(context).empty());
    }
  }
}

TEST(Api, AMemoryLimitDoesNotWrapAt32Bits) {
  rnnvm_options options = DefaultOptions();
  options.memory_limit = (uint64_t{1} << 32) + 1;
  Context context = *Program::Load(LstmPath())->CreateContext(options);
  EXPECT_FALSE(AnswerOf(context).empty());
}

TEST(Api, AskingForThreadsWorksWithOrWithoutThem) {
  const Result<Program> program = Program::Load(LstmPath());
  rnnvm_options options = DefaultOptions();
  options.threads = 4;
  Context several = *program->CreateContext(options);
  Context one = *program->CreateContext();
  EXPECT_EQ(AnswerOf(several), AnswerOf(one));
}

}  // namespace

}  // namespace rnnvm::frozen
