#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using compiler::Unroll;
using ir::Builder;
using ir::Value;

Model Lstm(int64_t steps) {
  return [steps](Builder& b) {
    const Value x =
        b.AddInput("x", DType::kF32, {steps < 0 ? b.Size("T") : steps, 1, 4});
    b.AddOutput("y", b.Recurrence(Layer(b, cell::kLstm, x, 8)).y);
  };
}

TEST(Codegen, ShortStaticLengthsAreUnrolled) {
  EXPECT_EQ(CountInstructions(Compile(Lstm(3)), "LstmCell"), 3);
  EXPECT_EQ(CountInstructions(Compile(Lstm(3), {.unroll = Unroll::kNone}),
                              "LstmCell"),
            1);
  EXPECT_EQ(CountInstructions(Compile(Lstm(50)), "LstmCell"), 1);
  EXPECT_EQ(CountInstructions(Compile(Lstm(50), {.unroll = Unroll::kFull}),
                              "LstmCell"),
            50);
  EXPECT_THAT(TryCompile(Lstm(5000), {.unroll = Unroll::kFull})->warnings,
              testing::ElementsAre(testing::HasSubstr("stays a loop")));
}

TEST(Codegen, LengthCostsNeitherFileSizeNorScratch) {
  EXPECT_EQ(Compile(Lstm(1000)).bytes().size(),
            Compile(Lstm(10000)).bytes().size());
  const Program program = Compile(Lstm(-1));
  const auto memory_at = [&](int64_t steps) {
    Context context = ContextOf(program);
    const Tensor x = RandomTensor({steps, 1, 4}, 1);
    std::vector<float> y(steps * 8);
    rnnvm_output output = Output(y);
    EXPECT_TRUE(context.Run(Input(x.values, {steps, 1, 4}), output));
    return context.memory();
  };
  EXPECT_EQ(memory_at(20000), memory_at(200000));
}

TEST(Codegen, TheSameModelGivesTheSameBytes) {
  EXPECT_EQ(TryCompile(Lstm(-1))->program, TryCompile(Lstm(-1))->program);
}

TEST(Codegen, BothDirectionsWriteStraightIntoTheOutput) {
  const Program program = Compile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("B"), b.Size("T"), 4});
    ir::RecurrentLayer layer =
        Layer(b, cell::kGru, b.Transpose(x, {1, 0, 2}), 8);
    const Value forward = b.Recurrence(layer).y;
    layer.reverse = true;
    b.AddOutput("y", b.Transpose(b.Concat({forward, b.Recurrence(layer).y}, 2),
                                 {1, 0, 2}));
  });
  // Only the two initial states.
  EXPECT_EQ(CountInstructions(program, "Copy"), 2);
}

TEST(Codegen, ATiedWeightIsStoredOnce) {
  const Program program = Compile([](Builder& b) {
    const Value tied = Weights(b, {100, 50}, 1);
    const Value hidden = b.MatMul(b.AddInput("x", DType::kF32, {1, 100}), tied);
    b.AddOutput("y", b.MatMul(hidden, b.Transpose(tied, {1, 0})));
  });
  EXPECT_LT(program.bytes().size(), 100 * 50 * sizeof(float) + 2000);
}

TEST(Codegen, AnUpdateLeavesItsSourceToOtherReaders) {
  const Program program = Compile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {3});
    const Value doubled = b.Add(x, x);
    const Value shifted =
        b.Update(doubled, b.SliceSpec({3}, 0, 1, 3), b.Slice(doubled, 0, 0, 2));
    b.AddOutput("shifted", shifted);
    b.AddOutput("doubled", doubled);
  });
  ExpectClose(Outputs(program, {{{3}, {1, 2, 3}}}),
              {{{3}, {2, 2, 4}}, {{3}, {2, 4, 6}}});
}

}  // namespace
}  // namespace rnnvm::test
