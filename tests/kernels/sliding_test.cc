#include <cmath>
#include <cstdint>

#include "kernels/reference/element.h"

#include "tests/kernels/harness.h"

namespace rnnvm::kernels::test {
namespace {

class SlidingTest : public KernelTest {
 protected:
  Layout ImageLayout() { return Coin() ? Layout::kChannelsLast : AnyLayout(); }

  // Output sizes are independent of the geometry: a window may lie anywhere.
  Operand Images(int64_t batch, int64_t channels) {
    return Random({batch, channels, Pick({1, 1, 2, 6}), Pick({1, 3, 8, 19})},
                  ImageLayout());
  }

  Sizes AnyWindow() {
    return {Pick({1, 1, 2}), Pick({1, 1, 2, 3}), Pick({1, 1, 2}),
            Pick({1, 1, 4}), Pick({0, 0, 1, 3}), Pick({0, 1, 2, -1, 9})};
  }

  Instruction Convolution(Opcode opcode, int64_t groups, int64_t inputs,
                          int64_t outputs) {
    const int64_t batch = Pick({1, 1, 3});
    const bool forward = opcode == Opcode::kConv;
    Operand weights = Random(
        {groups * (forward ? outputs : inputs), forward ? inputs : outputs,
         Pick({1, 1, 2, 3}), Pick({1, 3, 5})},
        AnyLayout(), 0.5);
    if (Pick({0, 1, 1}) != 0) weights.Constant();
    return {
        opcode,
        {Images(batch, groups * outputs), Images(batch, groups * inputs),
         weights, Coin() ? Random({groups * outputs}, AnyLayout()) : Operand()},
        AnyWindow(),
        {Pick({0, 0, 1, 5, 12}), groups},
        {0.1, 0}};
  }
};
RNNVM_INSTANTIATE_FOR_EACH_ISA(SlidingTest);

TEST_P(SlidingTest, DenseAndGroupedConvolutions) {
  for (const Opcode opcode : {Opcode::kConv, Opcode::kConvTranspose}) {
    for (int i = 0; i < 120; ++i) {
      ASSERT_TRUE(
          Matches(Convolution(opcode, Pick({1, 1, 2, 3}), Pick({1, 2, 9}),
                              Pick({1, 2, 8, 21, 67}))));
    }
  }
}

TEST_P(SlidingTest, DepthwiseConvolutions) {
  for (const Opcode opcode : {Opcode::kConv, Opcode::kConvTranspose}) {
    for (int i = 0; i < 60; ++i)
      ASSERT_TRUE(Matches(Convolution(opcode, Pick({2, 8, 16, 19}), 1, 1)));
  }
}

TEST_P(SlidingTest, LongLinesOnThreads) {
  settings_.threads = Threads(2);
  for (const Opcode opcode : {Opcode::kConv, Opcode::kConvTranspose}) {
    for (const int64_t height : {1, 6}) {
      EXPECT_TRUE(
          Matches({opcode,
                   {Random({1, 20, height, 400}, Layout::kChannelsLast),
                    Random({1, 20, height, 400}, Layout::kChannelsLast),
                    Random({20, 20, 3, 3}, Layout::kDense, 0.3).Constant(),
                    Random({20})},
                   {1, height == 1 ? 2 : 1, 1, 1, 1, 1},
                   {1, 1},
                   {0, 0}}));
    }
  }
}

TEST_P(SlidingTest, TransposedStridesAndDilationsShareFactors) {
  for (int i = 0; i < 100; ++i) {
    const int64_t groups = Pick({1, 9});
    Instruction convolution =
        Convolution(Opcode::kConvTranspose, groups, 1, groups == 1 ? 9 : 1);
    convolution.scalars[window::kStrideX] = Pick({2, 4, 6, 25});
    convolution.scalars[window::kDilationX] = Pick({1, 2, 3, 4});
    ASSERT_TRUE(Matches(convolution));
  }
}

TEST_P(SlidingTest, WinogradTakesOddEdgesAndInfinities) {
  for (int i = 0; i < 16; ++i) {
    settings_.threads = Threads(1 + i % 2);
    const int64_t batch = Pick({1, 2});
    const int64_t inputs = Pick({16, 19, 32});
    const int64_t outputs = Pick({16, 27, 70});
    const Instruction convolution = {
        Opcode::kConv,
        {Random({batch, outputs, Pick({4, 7}), Pick({24, 33})}, ImageLayout()),
         Random({batch, inputs, Pick({4, 7}), Pick({24, 35})}, ImageLayout()),
         Random({outputs, inputs, 3, 3}, AnyLayout(), 0.2).Constant(),
         Coin() ? Random({outputs}) : Operand()},
        {1, 1, 1, 1, Pick({0, 1, 2}), Pick({-1, 1})},
        {Pick({0, 1, 2}), 1},
        {0, 0}};
    if (i % 4 == 0)
      At(convolution.operands[conv::kIn].tensor(), 0, 3, 2, 5) = -INFINITY;
    EXPECT_EQ(RunOnCpu(convolution, settings_).kernel, "winograd");
    ASSERT_TRUE(Matches(convolution));
  }
}

TEST_P(SlidingTest, Pooling) {
  for (int i = 0; i < 100; ++i) {
    const int64_t batch = Pick({1, 2});
    const int64_t channels = Pick({1, 5, 16, 35});
    const Instruction pooling = {
        Opcode::kPool,
        {Images(batch, channels), Images(batch, channels)},
        AnyWindow(),
        {Pick({pool::kMax, pool::kSum}), Pick({1, 2, 3}), Pick({1, 2, 5})}};
    At(pooling.operands[pool::kIn].tensor(), 0, 0, 0, 0) = NAN;
    ASSERT_TRUE(Matches(pooling));
  }
}

}  // namespace
}  // namespace rnnvm::kernels::test
