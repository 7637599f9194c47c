// A reset row gives what a fresh context would, or the reset is refused.

#include <gmock/gmock.h>
#include <functional>
#include <vector>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Value;
using ir::Values;
using testing::HasSubstr;

// h = tanh(h + x), where the first call makes h, as after `if self.h is None`.
Model LazyState(const std::function<Value(Builder&, Value x)>& first_value) {
  return [=](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("B"), 3});
    const Value h = b.AddState("h", b.Scalar(0), x.shape());
    b.graph().states.back().is_made_by_first_call = true;
    const Value is_set = b.AddState("is_set", b.FromExpr(0), {});
    const Value start = b.If(
        b.ToExpr(is_set), [&] { return Values{h}; },
        [&] { return Values{first_value(b, x)}; })[0];
    const Value next = b.Map(Function::kTanh, {b.Add(start, x)});
    b.SetNextState(h, next);
    b.SetNextState(is_set, b.FromExpr(1));
    b.AddOutput("y", next);
  };
}

// A running sum beside a count of the calls, which is added to it or not.
Model Counted(bool rows_read_count) {
  return [=](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("B"), 3});
    const Value sum = b.AddState("sum", b.Scalar(0), x.shape());
    const Value calls = b.AddState("calls", b.Scalar(0), {});
    b.SetNextState(sum, b.Add(sum, x));
    b.SetNextState(calls, b.Add(calls, b.Scalar(1)));
    b.AddOutput("y", rows_read_count ? b.Add(sum, calls) : b.Add(sum, x));
    b.AddOutput("calls", calls);
  };
}

void ExpectFreshRow(const Model& model) {
  const Program program = Compile(model);
  Context used = ContextOf(program);
  Context fresh = ContextOf(program);
  Outputs(used, {RandomTensor({2, 3}, 1)});
  ASSERT_TRUE(used.ResetRow(1));
  for (int call = 2; call < 5; ++call) {
    const Tensor x = RandomTensor({2, 3}, call);
    ExpectClose({Rows(Outputs(used, {x})[0], 1, 2)},
                {Rows(Outputs(fresh, {x})[0], 1, 2)});
  }
}

void ExpectRefusal(const Model& model, const char* state) {
  const Program program = Compile(model);
  Context context = ContextOf(program);
  Outputs(context, {RandomTensor({2, 3}, 1)});
  const Status status = context.ResetRow(1);
  EXPECT_FALSE(status);
  EXPECT_THAT(
      status.message(),
      testing::AllOf(HasSubstr(state), HasSubstr("shared by all rows")));
}

TEST(Rows, RestartFromTheConstantOfTheFirstCall) {
  for (const double fill : {0.0, 0.75}) {
    ExpectFreshRow(LazyState(
        [=](Builder& b, Value x) { return b.Full(x.shape(), fill); }));
  }
  ExpectFreshRow(LazyState([](Builder& b, Value x) {
    return b.BroadcastTo(Weights(b, {1, 3}, 7), x.shape());
  }));
}

TEST(Rows, CannotRestartFromTheFirstInput) {
  ExpectRefusal(LazyState([](Builder&, Value x) { return x; }), "is_set");
}

TEST(Rows, IgnoreSharedStateThatTheyNeverRead) {
  ExpectFreshRow(Counted(false));
}

TEST(Rows, AreTiedBySharedStateThatTheyRead) {
  ExpectRefusal(Counted(true), "calls");
}

}  // namespace

}  // namespace rnnvm::test
