// Reductions, and the normalisations that are built on them.

#include <cstdint>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

using Axes = std::vector<int>;

float Epsilon(NodeContext& n) { return n.Float("epsilon", 1e-5f); }

Lowering Reduction(const std::function<Value(Builder&, Value, const Axes&,
                                             bool keep_axes)>& reduce) {
  return [reduce](NodeContext& n) {
    const Value x = n.Input(0);
    Axes axes = NormalizeAxes(
        n.b, n.KnownInts("axes", 1).value_or(std::vector<int64_t>()), x.rank());
    if (!n.Flag("noop_with_empty_axes") && axes.empty())
      axes = AxesBetween(0, x.rank());
    return reduce(n.b, x, axes, n.Flag("keepdims", true));
  };
}

Lowering Reduction(reduce::Kind kind) {
  return Reduction([kind](Builder& b, Value x, const Axes& axes, bool keep) {
    return b.Reduce(kind, x, axes, keep);
  });
}

Lowering NormReduction(double order) {
  return Reduction([order](Builder& b, Value x, const Axes& axes, bool keep) {
    return Norm(b, x, order, axes, keep);
  });
}

Value LogSum(Builder& b, Value x, const Axes& axes, bool keep) {
  return b.Map(Function::kLog, {Sum(b, x, axes, keep)});
}

Value SumSquare(Builder& b, Value x, const Axes& axes, bool keep) {
  return Sum(b, Square(b, x), axes, keep);
}

Value ArgExtreme(NodeContext& n, bool largest) {
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", 0, x.rank());
  const bool keep = n.Flag("keepdims", true);
  if (!n.Flag("select_last_index"))
    return Extreme(n.b, x, axis, largest, keep).second;
  const Value from_end =
      Extreme(n.b, n.b.Flip(x, axis), axis, largest, keep).second;
  return n.b.Sub(n.b.FromExpr(x.dim(axis) - 1), from_end);
}

Items TopK(NodeContext& n) {
  n.Ignore("sorted");  // Sorted output is valid either way.
  const Value x = n.Input(0);
  const Expr k = n.Has("k") ? n.Int("k") : n.b.ToExpr(n.Input(1));
  const int axis = n.Axis("axis", -1, x.rank());
  NoteInteger(n.b, ir::Literal::Kind::kWindow, k, x.dim(axis));
  NoteInteger(n.b, ir::Literal::Kind::kWindow, 2 * k, x.dim(axis));
  const auto [values, indices] = n.b.TopK(x, axis, k, n.Flag("largest", true));
  return Values{values, indices};
}

Value CumSum(NodeContext& n) {
  Builder& b = n.b;
  Value x = n.Input(0);
  // The specification excludes bools, but PyTorch exports sums of them.
  if (x.dtype() == DType::kBool) x = b.Cast(x, DType::kI64);
  const auto given = n.KnownInts("axis", 1);
  if (!given || given->size() != 1)
    return b.Refuse("'axis' must be one number");
  const int axis = b.Axis((*given)[0], x.rank());
  const bool reverse = n.Flag("reverse");
  if (reverse) x = b.Flip(x, axis);
  if (n.Flag("exclusive") && b.ok()) {
    std::vector<Expr> before(x.rank());
    before[axis] = 1;
    x = b.Narrow(b.Pad(x, before, std::vector<Expr>(x.rank()), Like(b, x, 0)),
                 axis, 0, x.dim(axis));
  }
  x = b.CumulativeSum(x, axis);
  return reverse ? b.Flip(x, axis) : x;
}

// Before opset 13, softmax and its kin flatten the axes from `axis` on.
Lowering AlongOneAxis(
    const std::function<Value(Builder&, Value, int axis)>& apply) {
  return [apply](NodeContext& n) {
    const Value x = n.Input(0);
    const int axis = n.Axis("axis", n.opset() < 13 ? 1 : -1, x.rank());
    if (n.opset() >= 13) return apply(n.b, x, axis);
    return n.b.Reshape(apply(n.b, MergeAxes(n.b, x, axis, x.rank() - 1), axis),
                       x.shape());
  };
}

Value Hardmax(Builder& b, Value x, int axis) {
  const Value best =
      Extreme(b, x, axis, /*largest=*/true, /*keep_axis=*/true).second;
  return b.Cast(
      b.Map(Function::kEqual,
            {AlongAxis(b, b.Iota(x.dim(axis)), axis, x.rank()), best}),
      x.dtype());
}

Value BatchNormalization(NodeContext& n) {
  n.Ignore("momentum");  // Only training uses it.
  if (n.Flag("training_mode") || n.WantsOutput(1)) {
    return n.b.Refuse(
        "batch normalisation is in training mode. Call model.eval() before "
        "exporting.");
  }
  if (!n.Flag("spatial", true) && n.Input(1).rank() > 1)
    return n.b.Refuse(
        "spatial=0 is not supported. Export with opset 9 or later.");
  return BatchNorm(n.b, n.Input(0), n.Input(3), n.Input(4), n.Input(1),
                   n.Input(2), Epsilon(n));
}

Value InstanceNormalization(NodeContext& n) {
  const Value x = n.Input(0);
  return GroupNorm(n.b, x, x.dim(1), n.Input(1), n.Input(2), Epsilon(n));
}

Value GroupNormalization(NodeContext& n) {
  n.Ignore("stash_type");  // No float is computed in less than f32.
  const Value x = n.Input(0);
  const int64_t groups = n.Int("num_groups");
  const auto per_channel = [&](Value v) {
    if (n.opset() >= 21 || groups < 1 || v.dim(0) == x.dim(1)) return v;
    return RepeatEach(n.b, v, 0, FloorDiv(x.dim(1), groups));
  };
  const Value scale = per_channel(n.Input(1));
  return GroupNorm(n.b, x, groups, scale, per_channel(n.Input(2)), Epsilon(n));
}

Items LayerNormalization(NodeContext& n) {
  n.Ignore("stash_type");  // No float is computed in less than f32.
  Builder& b = n.b;
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", -1, x.rank());
  const float epsilon = Epsilon(n);
  const Value y = b.Normalize(x, axis, epsilon, n.Input(1), n.OptionalInput(2));
  if (n.output_count() == 1) return y;
  const Axes axes = AxesBetween(axis, x.rank());
  const Value mean = Mean(b, x, axes, /*keep_axes=*/true);
  const Value variance =
      Variance(b, x, axes, /*keep_axes=*/true, /*correction=*/0);
  return Values{
      y, mean,
      Reciprocal(b, b.Map(Function::kSqrt, {Shift(b, variance, epsilon)}))};
}

Value RmsNormalization(NodeContext& n) {
  n.Ignore("stash_type");  // No float is computed in less than f32.
  const Value x = n.Input(0);
  return RmsNorm(n.b, x, n.Axis("axis", -1, x.rank()), n.Input(1), Epsilon(n));
}

Value LpNormalization(NodeContext& n) {
  Builder& b = n.b;
  const Value x = n.Input(0);
  const Value norm = Norm(b, x, n.Int("p", 2), {n.Axis("axis", -1, x.rank())},
                          /*keep_axes=*/true);
  const Value zero = Like(b, x, 0);
  return b.Where(b.Map(Function::kEqual, {norm, zero}), zero, b.Div(x, norm));
}

Value MeanVarianceNormalization(NodeContext& n) {
  constexpr double kEpsilon = 1e-9;

  Builder& b = n.b;
  const Value x = n.Input(0);
  const Axes axes = NormalizeAxes(b, n.Ints("axes", {0, 2, 3}), x.rank());
  const Value deviation =
      b.Map(Function::kSqrt,
            {Variance(b, x, axes, /*keep_axes=*/true, /*correction=*/0)});
  const Value centred = b.Sub(x, Mean(b, x, axes, /*keep_axes=*/true));
  return b.Div(centred, Shift(b, deviation, kEpsilon));
}

Value LocalResponseNormalization(NodeContext& n) {
  Builder& b = n.b;
  const Value x = n.Input(0);
  const int64_t size = n.Int("size");
  if (x.rank() < 2 || size < 1)
    return b.Fail("it needs a channel axis and a positive size");
  std::vector<Expr> before(x.rank());
  std::vector<Expr> after(x.rank());
  before[1] = (size - 1) / 2;
  after[1] = size / 2;
  const Value squares = b.Pad(Square(b, x), before, after, Like(b, x, 0));
  const Value power =
      Mean(b, Frames(b, squares, 1, size, 1), {x.rank()}, /*keep_axes=*/false);
  const Value base =
      Shift(b, Scale(b, power, n.Float("alpha", 1e-4f)), n.Float("bias", 1));
  return b.Div(
      x, b.Map(Function::kPow, {base, Like(b, x, n.Float("beta", 0.75f))}));
}

// The mean of an empty selection is 0, as in ONNX Runtime. PyTorch's export of
// embedding_bag relies on that.
Value MeanOrZero(Builder& b, Value x, const Axes& axes, bool keep_axes) {
  const Value mean = Mean(b, x, axes, keep_axes);
  Expr count = 1;
  for (const int axis : axes) count = count * x.dim(axis);
  if (count.KnownAtBind()) return mean;
  return b.Where(b.FromExpr(count, DType::kBool), mean, Like(b, mean, 0));
}

}  // namespace

void AddReductionOperators(OperatorTable& table) {
  table["ArgMax"] = With(ArgExtreme, /*largest=*/true);
  table["ArgMin"] = With(ArgExtreme, /*largest=*/false);
  table["BatchNormalization"] = BatchNormalization;
  table["CumSum"] = CumSum;
  table["GroupNormalization"] = GroupNormalization;
  table["Hardmax"] = AlongOneAxis(Hardmax);
  table["InstanceNormalization"] = InstanceNormalization;
  table["LRN"] = LocalResponseNormalization;
  table["LayerNormalization"] = LayerNormalization;
  table["LogSoftmax"] = AlongOneAxis([](Builder& b, Value x, int axis) {
    return b.Softmax(x, axis, /*logarithm=*/true);
  });
  table["LpNormalization"] = LpNormalization;
  table["MeanVarianceNormalization"] = MeanVarianceNormalization;
  table["RMSNormalization"] = RmsNormalization;
  table["ReduceL1"] = NormReduction(1);
  table["ReduceL2"] = NormReduction(2);
  table["ReduceLogSum"] = Reduction(LogSum);
  table["ReduceLogSumExp"] = Reduction(LogSumExp);
  table["ReduceMax"] = Reduction(reduce::kMax);
  table["ReduceMean"] = Reduction(MeanOrZero);
  table["ReduceMin"] = Reduction(reduce::kMin);
  table["ReduceProd"] = Reduction(reduce::kProduct);
  table["ReduceSum"] = Reduction(reduce::kSum);
  table["ReduceSumSquare"] = Reduction(SumSquare);
  table["Softmax"] = AlongOneAxis([](Builder& b, Value x, int axis) {
    return b.Softmax(x, axis, /*logarithm=*/false);
  });
  table["TopK"] = TopK;
}

}  // namespace rnnvm::compiler::onnx
