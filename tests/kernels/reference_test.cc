// The reference kernels against values that can be worked out on paper.

#include <gmock/gmock.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "kernels/reference/element.h"
#include "kernels/reference/half.h"
#include "kernels/reference/scalar_math.h"

#include "tests/kernels/harness.h"

namespace rnnvm::kernels::test {
namespace {

using Values = std::vector<double>;

testing::Matcher<Values> Near(const Values& want) {
  return testing::Pointwise(testing::NanSensitiveDoubleNear(1e-6), want);
}

Values Result(const Instruction& instruction, int operand = 0) {
  return RunOnReference(instruction).operands[operand].Values();
}

Operand Floats(const Sizes& sizes, const Values& values = {}) {
  return Operand::Of(sizes, values);
}
Operand Integers(const Sizes& sizes, const Values& values = {}) {
  return Operand::Of(sizes, values, DType::kI64);
}

TEST(ReferenceTest, HalvesRoundToEvenAndSurviveARoundTrip) {
  EXPECT_EQ(FloatToHalf(1 + 0x1p-11F), 0x3C00);
  EXPECT_EQ(FloatToHalf(1 + 0x3p-11F), 0x3C02);
  EXPECT_EQ(FloatToHalf(0x3p-25F), 2);
  EXPECT_EQ(FloatToHalf(65519), 0x7BFF);
  EXPECT_EQ(FloatToHalf(-65520), 0xFC00);
  EXPECT_TRUE(std::isnan(HalfToFloat(FloatToHalf(NAN))));
  for (uint16_t half = 0; half <= 0x7C00; ++half)
    ASSERT_EQ(FloatToHalf(HalfToFloat(half)), half);
}

TEST(ReferenceTest, ConversionsTruncateSaturateAndWrap) {
  EXPECT_EQ(ToInteger(-2.9), -2);
  EXPECT_EQ(ToInteger(NAN), 0);
  EXPECT_EQ(ToInteger(1e30), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(Operand::Of({2}, {257, -1}, DType::kU8).Values(), (Values{1, 255}));
  EXPECT_EQ(Operand::Of({3}, {0, 0.5, NAN}, DType::kBool).Values(),
            (Values{0, 1, 1}));
}

TEST(ReferenceTest, IntegerArithmetic) {
  const auto apply = [](Function function, int64_t a, int64_t b) {
    return kernels::Apply(function, a, b);
  };
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  EXPECT_EQ(apply(Function::kDiv, -7, 2), -3);
  EXPECT_EQ(apply(Function::kMod, -7, 2), 1);
  EXPECT_EQ(apply(Function::kFmod, -7, 2), -1);
  EXPECT_EQ(apply(Function::kDiv, kLowest, -1), kLowest);
  EXPECT_EQ(apply(Function::kPow, -3, 3), -27);
  EXPECT_EQ(apply(Function::kPow, -1, -3), -1);
  const Instruction division = {
      Opcode::kMap,
      {Integers({1}), Integers({1}, {5}), Integers({1})},
      {},
      {static_cast<int64_t>(Domain::kInteger),
       static_cast<int64_t>(Function::kDiv), 0, 1, 0}};
  EXPECT_EQ(RunOnReference(division).fault.kind, Fault::Kind::kDivisionByZero);
}

TEST(ReferenceTest, MatMulAddsBiasAndAddendBeforeTheActivation) {
  EXPECT_THAT(Result({Opcode::kMatMul,
                      {Floats({1, 2}), Floats({1, 2}, {1, 2}),
                       Operand::Of({2, 2}, {1, 2, 3, 4}, DType::kI8).Constant(),
                       Floats({2}, {1, 1}), Floats({1, 2}, {0.5, -40}),
                       Floats({2}, {2, 3}).Constant()},
                      {},
                      {static_cast<int64_t>(ActivationKind::kLeakyRelu)},
                      {0.5, 0}}),
              Near({15.5, -4.5}));
}

TEST(ReferenceTest, Windows) {
  const Operand in = Floats({1, 1, 1, 3}, {1, 2, 3});
  const Operand taps = Floats({1, 1, 1, 2}, {10, 1});
  EXPECT_THAT(Result({Opcode::kConv,
                      {Floats({1, 1, 1, 4}), in, taps, {}},
                      {1, 1, 1, 1, 0, 1},
                      {0, 1},
                      {0, 0}}),
              Near({1, 12, 23, 30}));
  EXPECT_THAT(Result({Opcode::kConvTranspose,
                      {Floats({1, 1, 1, 5}), in, taps, {}},
                      {1, 2, 1, 1, 0, 1},
                      {0, 1},
                      {0, 0}}),
              Near({1, 20, 2, 30, 3}));
  EXPECT_EQ(Result({Opcode::kPool,
                    {Floats({1, 1, 1, 3}), in},
                    {1, 2, 1, 1, 0, 0},
                    {pool::kMax, 1, 2}}),
            (Values{2, 3, -INFINITY}));
  EXPECT_EQ(Result({Opcode::kPool,
                    {Floats({1, 1, 1, 2}), in},
                    {1, 1, 1, 2, 0, 0},
                    {pool::kSum, 1, 2}}),
            (Values{4, 2}));
}

TEST(ReferenceTest, Reductions) {
  const Operand in = Floats({2, 2}, {1, 3, 2, NAN});
  EXPECT_THAT(Result({Opcode::kReduce, {Floats({2}), in}, {}, {reduce::kMean}}),
              Near({2, NAN}));
  EXPECT_THAT(Result({Opcode::kReduce, {Floats({2}), in}, {}, {reduce::kMin}}),
              Near({1, NAN}));
  EXPECT_THAT(
      Result(
          {Opcode::kReduce, {Floats({}), Floats({0})}, {}, {reduce::kProduct}}),
      Near({1}));
  EXPECT_THAT(Result({Opcode::kReduce,
                      {Integers({}), Integers({2}, {-3, -4})},
                      {},
                      {reduce::kMean}}),
              Near({-3}));
  EXPECT_THAT(Result({Opcode::kCumulativeSum,
                      {Integers({3}), Integers({3}, {1, 2, 3})}}),
              Near({1, 3, 6}));
  EXPECT_THAT(Result({Opcode::kSoftmax,
                      {Floats({2}), Floats({2}, {0, std::log(3)})},
                      {},
                      {0}}),
              Near({0.25, 0.75}));
  EXPECT_THAT(Result({Opcode::kNormalize,
                      {Floats({2}), Floats({2}, {1, 7}), Floats({2}, {5, 10}),
                       Floats({2}, {1, 1})},
                      {},
                      {},
                      {16}}),
              Near({-2, 7}));
}

TEST(ReferenceTest, TopKPutsNanFirstAndKeepsTiesInOrder) {
  const std::vector<Operand> operands = {Floats({4}), Integers({4}),
                                         Floats({6}, {2, 5, NAN, 5, -1, 2})};
  EXPECT_EQ(Result({Opcode::kTopK, operands, {}, {1}}, top_k::kIndices),
            (Values{2, 1, 3, 0}));
  EXPECT_EQ(Result({Opcode::kTopK, operands, {}, {0}}, top_k::kIndices),
            (Values{4, 0, 5, 1}));
  EXPECT_EQ(Result({Opcode::kTopK, operands, {}, {0}}), (Values{-1, 2, 2, 5}));
}

TEST(ReferenceTest, Indexing) {
  const Operand data = Floats({2, 2}, {1, 2, 3, 4});
  const Operand indices = Integers({2, 1}, {-1, 0});
  EXPECT_EQ(Result({Opcode::kGather, {Floats({2, 2}), data, indices}}),
            (Values{3, 4, 1, 2}));
  EXPECT_EQ(Result({Opcode::kGatherElements, {Floats({2, 1}), data, indices}}),
            (Values{2, 3}));
  EXPECT_EQ(Result({Opcode::kScatter,
                    {data, Integers({2, 1}), data},
                    {},
                    {scatter::kAdd}}),
            (Values{5, 8, 3, 4}));
  EXPECT_EQ(Result({Opcode::kScatterElements,
                    {data, indices, Floats({2, 1}, {5, 6})},
                    {},
                    {scatter::kMultiply}}),
            (Values{1, 10, 18, 4}));
  EXPECT_EQ(Result({Opcode::kIota, {Integers({3})}}), (Values{0, 1, 2}));
  EXPECT_EQ(
      RunOnReference({Opcode::kCheckRange, {indices}, {0, 1}}).fault.value, -1);
}

// Identity activations leave only the wiring of the gates.
TEST(ReferenceTest, Cells) {
  const std::vector<float> floats = {0, 0, 0, 0, 0, 0, INFINITY, 9};
  const auto one = [](double value) { return Floats({1, 1}, {value}); };
  const Instruction lstm = {Opcode::kLstmCell,
                            {one(0),
                             one(2),
                             Floats({1, 4}, {1, 2, 3, 4}),
                             Floats({1, 4}, {1, 1, 1, 1}),
                             Floats({3, 1}, {1, 2, 3}),
                             {}},
                            {0},
                            {cell::kLstm, 0, 0, 0, 0},
                            floats};
  EXPECT_EQ(Result(lstm, lstm_cell::kC), (Values{7 * 2 + 4 * 4}));
  EXPECT_EQ(Result(lstm), (Values{(5 + 3 * 30) * 30}));
  EXPECT_EQ(Result({Opcode::kGruCell,
                    {one(0),
                     Floats({1, 3}, {1, 0.25, 3}),
                     Floats({1, 3}, {1, 0, 5}),
                     one(8),
                     {}},
                    {},
                    {cell::kGru, 0, 0, 0, 0},
                    floats}),
            (Values{0.75 * (3 + 2 * 5) + 0.25 * 8}));
  const Instruction step = {Opcode::kAdvance,
                            {Floats({2, 1}, {1, 2}), Floats({2, 1}),
                             Floats({2, 1}, {3, 4}), Integers({2}, {2, 1})},
                            {1},
                            {cell::kGru, 0, 0, 0, 0},
                            floats};
  EXPECT_EQ(Result(step, advance::kH), (Values{3, 2}));
  EXPECT_EQ(Result(step, advance::kY), (Values{3, 9}));
}

}  // namespace
}  // namespace rnnvm::kernels::test
