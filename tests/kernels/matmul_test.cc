#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "kernels/cpu/blas_loader.h"
#include "kernels/reference/element.h"

#include "tests/kernels/harness.h"

namespace rnnvm::kernels::test {
namespace {

class MatMulTest : public KernelTest {
 protected:
  Instruction Product(int64_t m, int64_t k, int64_t n) {
    return {Opcode::kMatMul,
            {Random({m, n}),
             Random({m, k}),
             Random({k, n}, Layout::kDense, 0.3).Constant(),
             {},
             {},
             {}},
            {},
            {0},
            {0, 0}};
  }

  Instruction AnyProduct() {
    const int64_t m = Pick({1, 2, 5, 13, 31});
    const int64_t k = Pick({1, 3, 16, 37});
    const int64_t n = Pick({1, 7, 16, 33, 70});
    const Sizes batch = {Pick({1, 1, 2}), Pick({1, 3})};
    const auto matrices = [&](int64_t rows, int64_t columns, bool may_repeat) {
      const auto size = [&](int64_t full) {
        return may_repeat && Pick({0, 0, 1}) != 0 ? 1 : full;
      };
      return Random({size(batch[0]), size(batch[1]), size(rows), columns},
                    AnyLayout())
          .Broadcast({batch[0], batch[1], rows, columns});
    };
    Instruction product = {Opcode::kMatMul,
                           {matrices(m, n, false),
                            matrices(m, k, true),
                            matrices(k, n, true),
                            Coin() ? Random({n}, AnyLayout()) : Operand(),
                            Coin() ? matrices(m, n, true) : Operand(),
                            {}},
                           {},
                           {Pick({0, 0, 1, 2, 3, 5, 12})},
                           {0.25, 0.5}};
    if (Coin()) product.operands[Pick({matmul::kA, matmul::kB})].Constant();
    return product;
  }

  // Rows of whole numbers that reach 127, and whose pairs stay within it, are
  // quantised without error.
  Instruction ExactInt8Product(int64_t m, int64_t k, int64_t n) {
    Instruction product = Product(m, k, n);
    std::vector<double> a =
        Random({m, k}, Layout::kDense, 63, DType::kI8).Values();
    for (int64_t row = 0; row < m; ++row) {
      a[row * k] = -127;
      a[row * k + 1] = 5;
    }
    product.operands[matmul::kA] = Random({m, k}, AnyLayout());
    product.operands[matmul::kA].SetValues(a);
    product.operands[matmul::kB] =
        Random({k, n}, AnyLayout(), 128, DType::kI8).Constant();
    product.operands[matmul::kScale] =
        Random({n}, AnyLayout(), 1e-4).Constant();
    product.operands[matmul::kBias] = Random({n});
    return product;
  }
};
RNNVM_INSTANTIATE_FOR_EACH_ISA(MatMulTest);

TEST_P(MatMulTest, EveryTileShape) {
  for (int64_t m = 1; m <= 9; ++m) {
    for (const int64_t n : {1, 8, 9, 16, 17, 24, 32, 47, 64, 83})
      ASSERT_TRUE(Matches(Product(m, Pick({1, 6, 7, 8, 21}), n)));
  }
  EXPECT_TRUE(Matches(Product(301, 5, 19)));
}

TEST_P(MatMulTest, AnyStridesBatchesAndEpilogues) {
  for (int i = 0; i < 150; ++i) ASSERT_TRUE(Matches(AnyProduct()));
}

TEST_P(MatMulTest, OpenBlasTakesEveryForm) {
  if (!cpu::BuiltWithBlas()) GTEST_SKIP() << "built without OpenBLAS";
  settings_.gemm = RNNVM_GEMM_BLAS;
  EXPECT_EQ(RunOnCpu(Product(1, 2, 3), settings_).kernel, "blas");
  EXPECT_TRUE(Matches(ExactInt8Product(3, 9, 21)));
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(Matches(AnyProduct()));
}

TEST_P(MatMulTest, HalfWeights) {
  for (const int64_t m : {1, 4, 7, 20}) {
    for (const int64_t n : {3, 867, 880, 904}) {
      Instruction product = Product(m, 19, n);
      product.operands[matmul::kB] =
          Random({19, n}, AnyLayout(), 1, DType::kF16).Constant();
      ASSERT_TRUE(Matches(product));
    }
  }
}

TEST_P(MatMulTest, Int8SumsAreExact) {
  for (const int64_t m : {1, 2, 3, 5, 6, 7, 8, 150}) {
    for (const int64_t n : {5, 513, 528, 542, 559})
      ASSERT_TRUE(Matches(ExactInt8Product(m, Pick({32, 33, 34, 51}), n)));
  }
}

TEST_P(MatMulTest, Int8ExtremesDoNotSaturate) {
  for (const double a : {-127, 127}) {
    for (const double b : {-128, 127}) {
      Instruction product = ExactInt8Product(1, 64, 256);
      product.operands[matmul::kA].SetValues(std::vector<double>(64, a));
      product.operands[matmul::kB].SetValues(std::vector<double>(64 * 256, b));
      product.operands[matmul::kBias] = {};
      // A pair of these may round to 64 each, half a step off.
      EXPECT_TRUE(Matches(product, {0.5 / 63, 0})) << a << " times " << b;
    }
  }
}

TEST_P(MatMulTest, Int8RowsAreScaledOnTheirOwn) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Instruction product = ExactInt8Product(7, 42, 421);
  const Tensor& a = product.operands[matmul::kA].tensor();
  for (int64_t k = 0; k < 42; ++k) {
    At(a, 0, k) *= 1024;
    At(a, 1, k) = 0;
  }
  At(a, 2, 7) = std::numeric_limits<float>::quiet_NaN();
  At(a, 4, 41) = At(a, 5, 3) = -kInfinity;
  At(a, 5, 30) = kInfinity;
  EXPECT_TRUE(Matches(product, {1e-5, 1e-3}));
}

TEST_P(MatMulTest, SmallInt8MatricesLeaveTheirInputsUnrounded) {
  Instruction product = ExactInt8Product(3, 40, 50);
  product.operands[matmul::kA] = Random({3, 40}, Layout::kDense, 100);
  EXPECT_TRUE(Matches(product));
}

TEST_P(MatMulTest, OneColumnIsADotProduct) {
  for (const int64_t k : {8, 9, 16, 31, 70}) {
    Instruction product = Product(Pick({1, 5}), k, 1);
    const int64_t m = product.operands[matmul::kOut].tensor().sizes[0];
    if (Coin()) product.operands[matmul::kB] = Random({k, 1});
    product.operands[matmul::kBias] = Random({1});
    product.operands[matmul::kAddend] = Random({m, 1}, AnyLayout());
    product.ints = {Pick({0, 3})};
    EXPECT_EQ(RunOnCpu(product, settings_).kernel, "gemv");
    EXPECT_TRUE(Matches(product));
  }
}

TEST_P(MatMulTest, AVectorTimesAMatrixWhereItLies) {
  for (int i = 0; i < 120; ++i) {
    const bool is_column = Coin();
    const int64_t outputs = Pick({2, 7, 16, 25, 33, 64, 150});
    const int64_t m = is_column ? outputs : 1;
    const int64_t n = is_column ? 1 : outputs;
    const int64_t k = Pick({2, 5, 32, 41});
    const int64_t batch = Pick({1, 3});
    const auto any = [&](int64_t rows, int64_t columns) {
      return Random({batch, rows, columns}, AnyLayout());
    };
    ASSERT_TRUE(Matches({Opcode::kMatMul,
                         {any(m, n),
                          any(m, k),
                          any(k, n),
                          Coin() ? Random({n}, AnyLayout()) : Operand(),
                          Coin() ? any(m, n) : Operand(),
                          {}},
                         {},
                         {Pick({0, 1, 2})},
                         {0, 0}}));
  }
}

TEST_P(MatMulTest, TheRaceWithOpenBlasLeavesTheResultRight) {
  settings_.gemm = RNNVM_GEMM_AUTO;
  for (const int64_t m : {1, 20}) {
    Instruction product = Product(m, 130, 140);
    product.operands[matmul::kB] = Random({130, 140}, AnyLayout(), 0.3);
    EXPECT_TRUE(Matches(product));
  }
}

TEST_P(MatMulTest, ThreadsShareRowsOrColumns) {
  settings_.threads = Threads(3);
  EXPECT_TRUE(Matches(Product(100, 130, 131)));
  EXPECT_TRUE(Matches(Product(2, 500, 900), {1e-5, 3e-5}));
  EXPECT_TRUE(Matches(ExactInt8Product(5, 400, 900)));
}

TEST_P(MatMulTest, NothingToSumLeavesTheBias) {
  Instruction product = Product(2, 0, 2);
  product.operands[matmul::kBias] = Operand::Of({2}, {3, 4});
  EXPECT_EQ(RunOnCpu(product, settings_).operands[0].Values(),
            (std::vector<double>{3, 4, 3, 4}));
}

}  // namespace
}  // namespace rnnvm::kernels::test
