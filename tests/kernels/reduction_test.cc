#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/reference/element.h"

#include "tests/kernels/harness.h"

namespace rnnvm::kernels::test {
namespace {

RNNVM_TEST_ON_EACH_ISA(ReductionTest);

TEST_P(ReductionTest, AnyAxesAndStrides) {
  for (int i = 0; i < 300; ++i) {
    Sizes sizes(Pick({1, 2, 2, 3, 4}));
    for (int64_t& size : sizes)
      size =
          sizes.size() < 3 ? Pick({1, 2, 7, 16, 33, 150}) : Pick({1, 2, 5, 9});
    const Sizes kept(
        sizes.begin(),
        sizes.begin() + static_cast<int64_t>(random_() % (sizes.size() + 1)));
    const Instruction reduction = {
        Opcode::kReduce,
        {Random(kept, AnyLayout()), Random(sizes, AnyLayout())},
        {},
        {Pick({0, 1, 2, 3, 4})}};
    if (i % 4 == 0)
      ElementAt<float>(reduction.operands[reduce::kIn].tensor(), 0) = NAN;
    ASSERT_TRUE(Matches(reduction));
  }
}

TEST_P(ReductionTest, LongSumsStayAccurate) {
  for (const Layout layout : {Layout::kDense, Layout::kTransposed}) {
    Operand in = Random({2, 50000}, layout);
    in.SetValues(std::vector<double>(100000, 0.1));
    EXPECT_TRUE(Matches(
        {Opcode::kReduce, {Random({2}), in}, {}, {reduce::kMean}}, {1e-5, 0}));
  }
}

TEST_P(ReductionTest, RunningSums) {
  for (int i = 0; i < 60; ++i) {
    const Sizes sizes = {Pick({1, 2}), Pick({1, 3, 9, 300}), Pick({1, 5, 40})};
    const DType dtype =
        std::array{DType::kF32, DType::kF64, DType::kI64}[i % 3];
    const Layout layout = AnyLayout();
    ASSERT_TRUE(
        Matches({Opcode::kCumulativeSum,
                 {Random(sizes, layout, 9, dtype),
                  Random(sizes, Coin() ? layout : AnyLayout(), 9, dtype)}}));
  }
}

TEST_P(ReductionTest, TopKWithTiesAndNan) {
  for (int i = 0; i < 150; ++i) {
    const int64_t size = Pick({1, 3, 8, 29, 100});
    const Sizes kept = {3, std::min(size, Pick({1, 1, 2, 7, 100}))};
    Operand in = Random({3, size}, AnyLayout());
    in.SetValues(Random({3, size}, Layout::kDense, 6, DType::kI64).Values());
    At(in.tensor(), 1, size / 2) = Coin() ? NAN : -INFINITY;
    At(in.tensor(), 1, size - 1) = Coin() ? NAN : INFINITY;
    ASSERT_TRUE(Matches({Opcode::kTopK,
                         {Random(kept, AnyLayout()),
                          Random(kept, AnyLayout(), 1, DType::kI64), in},
                         {},
                         {Pick({0, 1})}},
                        kExact));
  }
}

TEST_P(ReductionTest, SoftmaxAndNormalize) {
  for (int i = 0; i < 100; ++i) {
    const Sizes sizes = {Pick({1, 3}), Pick({1, 2, 11}),
                         Pick({1, 5, 8, 16, 43, 300})};
    const auto optional = [&] {
      return Coin() ? Random({sizes[2]}, AnyLayout()) : Operand();
    };
    const Operand out = Random(sizes, AnyLayout());
    const Operand in =
        Random(sizes, AnyLayout(), static_cast<double>(Pick({1, 200})));
    if (i % 3 == 0) ElementAt<float>(in.tensor(), 0) = Coin() ? NAN : -INFINITY;
    ASSERT_TRUE(Matches({Opcode::kSoftmax, {out, in}, {}, {Pick({0, 1})}},
                        {1e-5, 1e-6}));
    ASSERT_TRUE(Matches({Opcode::kNormalize,
                         {out, in, optional(), optional()},
                         {},
                         {},
                         {1e-5}}));
  }
}

TEST_P(ReductionTest, AConstantRowNormalizesToZero) {
  for (const int64_t columns : {7, 40, 300}) {
    const Operand in = Random({9, columns});
    for (int64_t k = 0; k < 9 * columns; ++k) {
      const int64_t row = k / columns;
      ElementAt<float>(in.tensor(), k) = -11.513F * static_cast<float>(row);
    }
    ASSERT_TRUE(Matches({Opcode::kNormalize,
                         {Random({9, columns}), in, Operand(), Operand()},
                         {},
                         {},
                         {1e-12}}));
  }
}

}  // namespace
}  // namespace rnnvm::kernels::test
