#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Value;
using testing::HasSubstr;

// Adds a table's entry to each row's total, which starts as `start`. The state
// is [2, B], so a row is not one run of bytes.
Program Totals(float start = 100) {
  return Compile([start](Builder& b) {
    const Value picks = b.AddInput("picks", DType::kI64, {b.Size("B")});
    const Value total = b.AddState("total", b.Scalar(start), {2, b.Size("B")});
    const Value next = b.Add(
        total, b.Gather(b.Floats({2, 3}, {0, 1, 2, 0, 10, 20}), picks, 1));
    b.SetNextState(total, next);
    b.AddOutput("sum", b.Reduce(reduce::kSum, next, {0}, false));
  });
}

std::vector<float> Step(Context& context, const std::vector<float>& picks) {
  const std::vector<Tensor> outputs =
      Outputs(context, {Integers({std::ssize(picks)}, picks)});
  return outputs.empty() ? std::vector<float>() : outputs[0].values;
}

using Floats = std::vector<float>;

TEST(State, CarriesOverUntilReset) {
  Context context = ContextOf(Totals());
  EXPECT_EQ(Step(context, {1, 2}), (Floats{211, 222}));
  EXPECT_EQ(Step(context, {1, 0}), (Floats{222, 222}));
  EXPECT_THAT(TryRun(context, {Integers({1}, {0})}).message(),
              HasSubstr("Reset the state"));
  context.ResetState();
  EXPECT_EQ(Step(context, {0}), Floats{200});
}

TEST(State, AFailedRunChangesNothing) {
  Context context = ContextOf(Totals());
  Step(context, {1, 2});
  EXPECT_THAT(TryRun(context, {Integers({2}, {1, 3})}).message(),
              HasSubstr("index 3 is out of range"));
  EXPECT_FALSE(TryRun(context, {Integers({3}, {1, 1, 1})}).ok());
  EXPECT_EQ(Step(context, {0, 0}), (Floats{211, 222}));
}

TEST(State, IsSavedRestoredAndCloned) {
  const Program program = Totals();
  Context context = ContextOf(program);
  const std::vector<std::byte> fresh = *context.SaveState();
  Step(context, {1, 2});
  Context clone = *context.Clone();
  Context restored = ContextOf(program);
  ASSERT_TRUE(restored.RestoreState(*context.SaveState()));
  Step(context, {2, 2});
  EXPECT_EQ(Step(clone, {0, 1}), (Floats{211, 233}));
  EXPECT_EQ(Step(restored, {0, 1}), (Floats{211, 233}));
  ASSERT_TRUE(context.RestoreState(fresh));
  EXPECT_EQ(Step(context, {0, 0, 0}), (Floats{200, 200, 200}));
}

TEST(State, AForeignOrDamagedOneIsRefused) {
  Context context = ContextOf(Totals());
  Context other = ContextOf(Totals(5));
  Step(context, {1});
  Step(other, {2});
  EXPECT_THAT(context.RestoreState(*other.SaveState()).message(),
              HasSubstr("another program"));
  EXPECT_THAT(context.RestoreState(*context.SaveRow(0)).message(),
              HasSubstr("one row"));
  const std::vector<std::byte> saved = *context.SaveState();
  for (size_t k = 0; k < saved.size(); ++k) {
    std::vector<std::byte> damaged = saved;
    damaged[k] ^= std::byte{4};
    EXPECT_FALSE(context.RestoreState(damaged).ok());
    EXPECT_FALSE(context.RestoreState(std::span(saved).first(k)).ok());
  }
  EXPECT_EQ(Step(context, {0}), Floats{211});
}

TEST(State, StreamsMoveBetweenRowsAndBatches) {
  const Program program = Totals();
  Context first = ContextOf(program);
  Step(first, {1, 2});
  Context second = ContextOf(program);
  EXPECT_THAT(second.ResetRow(0).message(), HasSubstr("Reserve or run first"));
  ASSERT_TRUE(second.Reserve({Shape(RNNVM_I64, {3})}));
  ASSERT_TRUE(second.RestoreRow(2, *first.SaveRow(1)));
  ASSERT_TRUE(first.ResetRow(1));
  EXPECT_EQ(Step(first, {0, 0}), (Floats{211, 200}));
  EXPECT_EQ(Step(second, {0, 0, 1}), (Floats{200, 200, 233}));
  EXPECT_THAT(second.SaveRow(3).message(), HasSubstr("outside the batch of 3"));
}

TEST(State, RowsAreRefusedIfAStateMixesThem) {
  Context context = ContextOf(Compile([](ir::Builder& b) {
    const ir::Value x = b.AddInput("x", DType::kF32, {b.Size("B")});
    b.SetNextState(b.AddState("rows", b.Scalar(0), x.shape()), x);
    b.SetNextState(b.AddState("bands", b.Scalar(0), {x.dim(0) * 2}),
                   b.Concat({x, x}, 0));
    b.AddOutput("y", x);
  }));
  Outputs(context, {RandomTensor({3}, 1)});
  EXPECT_THAT(context.ResetRow(0).message(),
              testing::HasSubstr("'bands' has a dynamic size"));
  EXPECT_FALSE(context.SaveRow(0));
}

TEST(State, TenMillionCallsLeaveMemoryFlat) {
  Context context = ContextOf(Totals(0));
  Step(context, {0});
  Step(context, {0});
  const size_t before = context.memory();
  const std::array<int64_t, 1> pick = {0};
  const rnnvm_input input = Input(pick, {1});
  rnnvm_output output = {};
  int failures = 0;
  for (int call = 0; call < 10'000'000; ++call) {
    failures +=
        rnnvm_run(context.get(), &input, 1, &output, 1, nullptr) != RNNVM_OK
            ? 1
            : 0;
  }
  EXPECT_EQ(failures, 0);
  EXPECT_EQ(context.memory(), before);
}

}  // namespace
}  // namespace rnnvm::test
