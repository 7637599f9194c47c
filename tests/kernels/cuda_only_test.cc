// The primitives for which the CPU uses the reference kernel, but CUDA its own.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/reference/element.h"

#include "tests/kernels/harness.h"

namespace rnnvm::kernels::test {
namespace {

class CudaOnlyTest : public KernelTest {
 protected:
  void SetUp() override {
    if (!TestsCuda()) GTEST_SKIP() << "RNNVM_TEST_CUDA is not set";
  }

  DType AnyNumeric() { return Coin() ? DType::kF32 : DType::kI64; }
  Operand Any(const Sizes& sizes, DType dtype, double range = 9) {
    return Random(sizes, AnyLayout(), range, dtype);
  }
};
RNNVM_INSTANTIATE_FOR_EACH_ISA(CudaOnlyTest);

TEST_P(CudaOnlyTest, IntegerMaps) {
  for (int64_t function = 0; function < std::ssize(kFunctions); ++function) {
    if (!kFunctions[function].on_integers) continue;
    for (const double range : {3.0, 4e18}) {
      const auto input = [&] { return Any({3, 50}, DType::kI64, range); };
      const Operand out =
          Any({3, 50}, static_cast<DType>(random_() % kDTypeCount));
      ASSERT_TRUE(
          Matches({Opcode::kMap,
                   {out, input(), input(), input()},
                   {},
                   {static_cast<int64_t>(Domain::kInteger), function, 2, 1, 0}},
                  {1e-7, 0}));
    }
  }
}

TEST_P(CudaOnlyTest, AlongRows) {
  for (int i = 0; i < 40; ++i) {
    const DType dtype = AnyNumeric();
    const Sizes sizes = {2, Pick({1, 3}), Pick({1, 7, 128, 300})};
    const Sizes best = {2, sizes[1],
                        Pick({0, 1, std::min<int64_t>(sizes[2], 7)})};
    const Operand in = Any(sizes, dtype);
    if (dtype == DType::kF32 && Coin())
      At(in.tensor(), 1, 0, sizes[2] / 2) = NAN;
    ASSERT_TRUE(Matches({Opcode::kTopK,
                         {Any(best, dtype), Any(best, DType::kI64), in},
                         {},
                         {Pick({0, 1})}},
                        kExact));
    ASSERT_TRUE(Matches({Opcode::kCumulativeSum, {Any(sizes, dtype), in}}));
    ASSERT_TRUE(Matches({Opcode::kReduce,
                         {Any({2}, DType::kI64), Any(sizes, DType::kI64)},
                         {},
                         {Pick({0, 1, 2, 3, 4})}},
                        kExact));
  }
}

TEST_P(CudaOnlyTest, ScattersKeepTheOrderOfRepeatedIndices) {
  for (int i = 0; i < 40; ++i) {
    const DType dtype = AnyNumeric();
    const Sizes mode = {Pick({0, 1, 2, 3, 4})};
    const Operand data = Any({3, 4}, dtype);
    const Operand elements = Any({3, 9}, dtype);
    const Operand indices = Any({3, 9}, DType::kI64, 3);
    ASSERT_TRUE(
        Matches({Opcode::kGatherElements, {elements, data, indices}}, kExact));
    ASSERT_TRUE(
        Matches({Opcode::kScatterElements, {data, indices, elements}, {}, mode},
                kExact));
    ASSERT_TRUE(
        Matches({Opcode::kScatter,
                 {data, Any({7, 1}, DType::kI64, 2), Any({7, 4}, dtype)},
                 {},
                 mode},
                kExact));
  }
}

TEST_P(CudaOnlyTest, Faults) {
  const Operand indices = Operand::Of({2, 1}, {1, -4}, DType::kI64);
  EXPECT_TRUE(
      Matches({Opcode::kGather, {Random({2, 5}), Random({3, 5}), indices}}));
  EXPECT_TRUE(
      Matches({Opcode::kGather, {Random({2, 0}), Random({3, 0}), indices}}));
  EXPECT_TRUE(Matches({Opcode::kScatterElements,
                       {Random({2, 3}), indices, Random({2, 1})},
                       {},
                       {0}}));
  EXPECT_TRUE(Matches({Opcode::kCheckRange, {indices}, {-3, 1}}));
  EXPECT_TRUE(Matches({Opcode::kCheckRange, {indices}, {-4, 1}}));
}

TEST_P(CudaOnlyTest, EmptyOperands) {
  const auto product = [&](int64_t m, int64_t k, int64_t n) {
    return Instruction{
        Opcode::kMatMul,
        {Random({m, n}), Random({m, k}), Random({k, n}), Random({n}), {}, {}},
        {},
        {0},
        {0, 0}};
  };
  EXPECT_TRUE(Matches(product(2, 0, 3)));
  EXPECT_TRUE(Matches(product(0, 2, 3)));
  EXPECT_TRUE(Matches({Opcode::kCopy, {Random({0, 3}), Random({0, 3})}}));
  EXPECT_TRUE(
      Matches({Opcode::kSoftmax, {Random({3, 0}), Random({3, 0})}, {}, {0}}));
  EXPECT_TRUE(Matches({Opcode::kIota, {Any({5}, DType::kI64)}}));
  for (const int64_t kind : {0, 1, 2, 3, 4})
    EXPECT_TRUE(
        Matches({Opcode::kReduce, {Random({3}), Random({3, 0})}, {}, {kind}}));
}

}  // namespace
}  // namespace rnnvm::kernels::test
