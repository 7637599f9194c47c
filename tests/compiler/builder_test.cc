#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Value;
using ir::Values;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Builder, FoldsShapeArithmeticAway) {
  const std::string ir = IrOf([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("B"), 6});
    const Value batch =
        b.Gather(b.FromExprs({2}, x.shape()), b.Ints({1}, {0}), 0);
    const Value shape =
        b.Concat({b.Mul(batch, b.Ints({}, {2})), b.Ints({1}, {-1})}, 0);
    b.AddOutput("y", b.Reshape(x, b.ToExprs(shape)));
  });
  EXPECT_EQ(
      ir,
      "input x: %0 f32[B, 6]\n%1 f32[2*B, 3] = Reshape(%0)\noutput y: %1\n");
}

TEST(Builder, TheFirstErrorSticksAndNamesItsNode) {
  const auto compiled = TryCompile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {2, 3});
    b.SetSource("node 'dense'");
    const Value y = b.MatMul(x, Weights(b, {4, 5}, 1));
    b.SetSource("node 'later'");
    b.AddOutput("y", b.Softmax(b.Add(y, x), 7, false));
  });
  EXPECT_THAT(compiled.status().message(),
              HasSubstr("node 'dense': the inner size of a matrix product is "
                        "3, but must be 4"));
}

TEST(Builder, SlicesClampAsInPython) {
  const Program program = Compile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("N")});
    b.AddOutput("inner", b.Slice(x, 0, 1, -1));
    b.AddOutput("last", b.Slice(x, 0, -3, INT64_MAX));
    b.AddOutput("back", b.Slice(x, 0, -1, INT64_MIN, -2));
  });
  ExpectClose(Outputs(program, {{{5}, {0, 1, 2, 3, 4}}}),
              {{{3}, {1, 2, 3}}, {{3}, {2, 3, 4}}, {{3}, {4, 2, 0}}});
  ExpectClose(Outputs(program, {{{1}, {9}}}), {{{0}}, {{1}, {9}}, {{1}, {9}}});
}

TEST(Builder, DynamicSizesBroadcastEitherWay) {
  const Program program = Compile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("M")});
    b.AddOutput("sum", b.Add(x, b.AddInput("y", DType::kF32, {b.Size("N")})));
  });
  Context context = ContextOf(program);
  ExpectClose(Outputs(context, {{{1}, {1}}, {{2}, {10, 20}}}),
              {{{2}, {11, 21}}});
  ExpectClose(Outputs(context, {{{2}, {1, 2}}, {{1}, {10}}}),
              {{{2}, {11, 12}}});
  EXPECT_THAT(
      TryRun(context, {RandomTensor({2}, 1), RandomTensor({3}, 2)}).message(),
      HasSubstr("the sizes 2 and 3 mismatch"));
}

TEST(Builder, AnArmThatDoesNotFitFailsOnlyWhenEntered) {
  const Program program = Compile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("N")});
    const Expr mode = b.ToExpr(b.AddInput("mode", DType::kI64, {}));
    b.AddOutput("y",
                b.If(
                    mode,
                    [&] {
                      return Values{b.MatMul(x, b.Floats({2, 1}, {1, 10}))};
                    },
                    [&] { return Values{b.Add(x, x)}; })[0]);
  });
  Context context = ContextOf(program);
  const Tensor three = {{3}, {1, 2, 3}};
  ExpectClose(Outputs(context, {three, Integers({}, {0})}), {{{3}, {2, 4, 6}}});
  EXPECT_THAT(TryRun(context, {three, Integers({}, {1})}).message(),
              HasSubstr("is 3, but must be 2"));
  ExpectClose(Outputs(context, {{{2}, {1, 2}}, Integers({}, {1})}),
              {{{1}, {21}}});
}

TEST(Builder, ALoopMayGrowWhatItCarriesUntilTheDataSaysStop) {
  const Program program = Compile([](Builder& b) {
    const Value start = b.AddInput("start", DType::kF32, {1});
    const ir::LoopResult loop =
        b.Loop(std::nullopt, 1, {start}, [&](const Expr& t, const Values& in) {
          const Value doubled =
              b.Mul(b.Slice(in[0], 0, -1, INT64_MAX), b.Scalar(2));
          return ir::LoopStep{
              b.ToExpr(b.Map(Function::kLess, {doubled, b.Scalar(20)})),
              {b.Concat({in[0], doubled}, 0)},
              {b.FromExpr(t * t)}};
        });
    b.AddOutput("all", loop.carried[0]);
    b.AddOutput("squares", loop.stacked[0]);
  });
  Context context = ContextOf(program);
  ExpectClose(Outputs(context, {{{1}, {3}}}),
              {{{4}, {3, 6, 12, 24}}, {{3}, {0, 1, 4}}});
  ExpectClose(Outputs(context, {{{1}, {50}}}), {{{2}, {50, 100}}, {{1}, {0}}});
}

TEST(Builder, CarriedValuesMaySwapPlaces) {
  const Model fibonacci = [](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {1});
    const ir::LoopResult loop = b.Loop(
        5, 1, {x, x, b.FromExpr(1), b.FromExpr(1)},
        [&](const Expr&, const Values& in) {
          return ir::LoopStep{
              1, {in[1], b.Add(in[0], in[1]), in[3], b.Add(in[2], in[3])}};
        });
    for (const Value last : loop.carried) b.AddOutput("y", last);
  };
  for (const auto unroll : {compiler::Unroll::kNone, compiler::Unroll::kFull}) {
    ExpectClose(Outputs(Compile(fibonacci, {.unroll = unroll}), {{{1}, {1}}}),
                {{{1}, {8}}, {{1}, {13}}, {{}, {8}}, {{}, {13}}});
  }
}

TEST(Builder, IntegersKeepTheirFullRange) {
  const Program program = Compile([](Builder& b) {
    b.AddOutput("y", b.Add(b.AddInput("x", DType::kI64, {2}),
                           b.Ints({}, {(int64_t{1} << 60) + 1})));
  });
  const std::array<int64_t, 2> x = {1, -(int64_t{1} << 60)};
  rnnvm_output y = {};
  Context context = ContextOf(program);
  ASSERT_TRUE(context.Run(Input(x, {2}), y));
  EXPECT_THAT(
      std::vector(Elements<int64_t>(y).begin(), Elements<int64_t>(y).end()),
      ElementsAre((int64_t{1} << 60) + 2, 1));
}

}  // namespace
}  // namespace rnnvm::test
