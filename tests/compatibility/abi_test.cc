// What programs built against a release have compiled in, on a 64-bit system.

#include <cstddef>
#include <vector>

#include "gmock/gmock.h"
#include "rnnvm/rnnvm.h"
#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ::testing::ElementsAre;

TEST(Abi, EnumeratorsKeepTheirNumbers) {
  EXPECT_THAT((std::vector{RNNVM_OK, RNNVM_INVALID_ARGUMENT, RNNVM_IO_ERROR,
                           RNNVM_INVALID_PROGRAM, RNNVM_INVALID_INPUT,
                           RNNVM_OUTPUT_TOO_SMALL, RNNVM_OUT_OF_MEMORY,
                           RNNVM_UNAVAILABLE, RNNVM_LIMIT_EXCEEDED}),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT(
      (std::vector{RNNVM_F32, RNNVM_F16, RNNVM_F64, RNNVM_I64, RNNVM_I32,
                   RNNVM_U8, RNNVM_BOOL, RNNVM_I8, RNNVM_I16}),
      ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT((std::vector{RNNVM_DEVICE_CPU, RNNVM_DEVICE_REFERENCE,
                           RNNVM_DEVICE_CUDA}),
              ElementsAre(0, 1, 2));
  EXPECT_THAT(
      (std::vector{RNNVM_GEMM_AUTO, RNNVM_GEMM_PACKED, RNNVM_GEMM_BLAS}),
      ElementsAre(0, 1, 2));
}

TEST(Abi, StructsKeepTheirLayouts) {
  EXPECT_THAT(
      (std::vector{offsetof(rnnvm_error, message), sizeof(rnnvm_error)}),
      ElementsAre(4, 1024));
  EXPECT_THAT(
      (std::vector{offsetof(rnnvm_input, dtype), offsetof(rnnvm_input, rank),
                   offsetof(rnnvm_input, shape), sizeof(rnnvm_input)}),
      ElementsAre(8, 12, 16, 80));
  EXPECT_THAT(
      (std::vector{offsetof(rnnvm_output, capacity),
                   offsetof(rnnvm_output, data), offsetof(rnnvm_output, dtype),
                   offsetof(rnnvm_output, rank), offsetof(rnnvm_output, shape),
                   sizeof(rnnvm_output)}),
      ElementsAre(8, 16, 24, 28, 32, 96));
  EXPECT_THAT((std::vector{offsetof(rnnvm_tensor_info, dtype),
                           offsetof(rnnvm_tensor_info, rank),
                           offsetof(rnnvm_tensor_info, shape),
                           offsetof(rnnvm_tensor_info, size_names)}),
              ElementsAre(8, 12, 16, 80));
}

// Later releases append fields, and must still take this.
TEST(Abi, TakesTheOptionsOfTheFirstRelease) {
  struct {
    size_t struct_size = 40;
    int32_t device = RNNVM_DEVICE_CPU;
    int32_t gemm = RNNVM_GEMM_PACKED;
    int32_t threads = 1;
    uint64_t memory_limit = 1 << 16;
    uint64_t instruction_budget = 0;
  } const first;
  const Program program = Compile([](ir::Builder& b) {
    b.AddOutput("y", b.Iota(b.ToExpr(b.AddInput("n", DType::kI64, {}))));
  });
  rnnvm_context* made = nullptr;
  ASSERT_EQ(rnnvm_context_create(program.get(),
                                 reinterpret_cast<const rnnvm_options*>(&first),
                                 &made, nullptr),
            RNNVM_OK);
  Context context(made);
  EXPECT_TRUE(TryRun(context, {Integers({}, {10})}));
  EXPECT_EQ(TryRun(context, {Integers({}, {1e6})}).code(),
            RNNVM_LIMIT_EXCEEDED);
}

TEST(Abi, TakesTheOptionsOfALaterReleaseUnlessTheyAskForSomethingNew) {
  struct {
    rnnvm_options known = RNNVM_OPTIONS_INIT;
    uint64_t added = 0;
  } later;
  later.known.struct_size = sizeof later;
  const Program program = Compile([](ir::Builder& b) {
    b.AddOutput("y", b.AddInput("x", DType::kF32, {1}));
  });
  EXPECT_TRUE(program.CreateContext(later.known));
  later.added = 1;
  EXPECT_EQ(program.CreateContext(later.known).code(), RNNVM_INVALID_ARGUMENT);
}

TEST(Abi, TheHeaderHasTheLibrarysVersion) {
  EXPECT_EQ(rnnvm_version(), std::to_string(RNNVM_VERSION_MAJOR) + "." +
                                 std::to_string(RNNVM_VERSION_MINOR) + "." +
                                 std::to_string(RNNVM_VERSION_PATCH));
}

}  // namespace
}  // namespace rnnvm::test
