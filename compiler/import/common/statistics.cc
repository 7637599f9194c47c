#include "compiler/import/common/statistics.h"

#include <cmath>
#include <functional>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"

namespace rnnvm::compiler {

namespace {

Value Accumulate(Builder& b, Value x, int axis, double identity,
                 const std::function<Value(Builder&, Value, Value)>& combine) {
  const Value steps = b.MoveAxis(x, axis, 0);
  const Value start = b.Full(SubShape(steps.shape(), 1), identity, x.dtype());
  const ir::LoopResult result = b.Loop(
      steps.dim(0), 1, {start}, [&](const Expr& step, const Values& carried) {
        const Value next = combine(b, carried[0], b.Select(steps, 0, step));
        return ir::LoopStep{.carried = {next}, .stacked = {next}};
      });
  return b.ok() ? b.MoveAxis(result.stacked[0], 0, axis) : Value();
}

}  // namespace

Value Sum(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes) {
  return b.Reduce(reduce::kSum, x, axes, keep_axes);
}

Value Mean(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes) {
  return b.Reduce(reduce::kMean, x, axes, keep_axes);
}

Value Norm(Builder& b, Value x, double order, const std::vector<int>& axes,
           bool keep_axes) {
  if (order == 2) {
    const Value squares = Sum(b, Square(b, AsFloat(b, x)), axes, keep_axes);
    return b.Cast(b.Map(Function::kSqrt, {squares}), x.dtype());
  }
  const Value sizes = b.Map(Function::kAbs, {x});
  if (order == 1) return Sum(b, sizes, axes, keep_axes);
  if (order == 0)
    return Sum(b, b.Cast(b.Cast(x, DType::kBool), x.dtype()), axes, keep_axes);
  if (std::isinf(order)) {
    return b.Reduce(order > 0 ? reduce::kMax : reduce::kMin, sizes, axes,
                    keep_axes);
  }
  const Value powers = b.Map(Function::kPow, {sizes, Like(b, x, order)});
  return b.Map(Function::kPow,
               {Sum(b, powers, axes, keep_axes), Like(b, x, 1 / order)});
}

Value LogSumExp(Builder& b, Value x, const std::vector<int>& axes,
                bool keep_axes) {
  Value peak = b.Reduce(reduce::kMax, x, axes, /*keep_axes=*/true);
  peak = b.Where(IsInfinite(b, peak), Like(b, x, 0), peak);
  const Value total =
      Sum(b, b.Map(Function::kExp, {b.Sub(x, peak)}), axes, keep_axes);
  return b.Add(b.Map(Function::kLog, {total}), b.Reshape(peak, total.shape()));
}

Value SafeSoftmax(Builder& b, Value x, int axis) {
  const Value largest = b.Reduce(reduce::kMax, x, {axis}, true);
  const Value masked = Like(b, x, -kInfinity);
  return b.Where(b.Map(Function::kEqual, {largest, masked}), Like(b, x, 0),
                 b.Softmax(x, axis, /*logarithm=*/false));
}

Value Variance(Builder& b, Value x, const std::vector<int>& axes,
               bool keep_axes, double correction) {
  // The second mean removes the rounding error of the first, which matters when
  // the mean is far larger than the spread.
  const Value centred = b.Sub(x, Mean(b, x, axes, /*keep_axes=*/true));
  const Value squares =
      Square(b, b.Sub(centred, Mean(b, centred, axes, /*keep_axes=*/true)));
  if (correction == 0) return Mean(b, squares, axes, keep_axes);
  Expr count = 1;
  for (const int axis : axes) count = count * x.dim(axis);
  const Value divisor = Shift(b, AsFloat(b, b.FromExpr(count)), -correction);
  return b.Cast(b.Div(Sum(b, squares, axes, keep_axes),
                      b.Map(Function::kRelu, {divisor})),
                x.dtype());
}

std::pair<Value, Value> Extreme(Builder& b, Value x, int axis, bool largest,
                                bool keep_axis) {
  // TopK takes NaN for the largest, but a minimum must find it too.
  const bool negates = !largest && x.is_float();
  auto [values, indices] = b.TopK(negates ? b.Map(Function::kNeg, {x}) : x,
                                  axis, 1, largest || negates);
  if (negates) values = b.Map(Function::kNeg, {values});
  if (keep_axis) return {values, indices};
  return {b.Squeeze(values, axis), b.Squeeze(indices, axis)};
}

Value CumulativeProduct(Builder& b, Value x, int axis) {
  return Accumulate(b, x, axis, 1, &Builder::Mul);
}

Value CumulativeLogSumExp(Builder& b, Value x, int axis) {
  return Accumulate(b, x, axis, -kInfinity, LogAddExp);
}

Value ScaleChannels(Builder& b, Value x, Value scale, Value bias) {
  const int rank = x.rank();
  if (scale) x = b.Mul(x, AlongAxis(b, scale, 1, rank));
  return bias ? b.Add(x, AlongAxis(b, bias, 1, rank)) : x;
}

Value BatchNorm(Builder& b, Value x, Value mean, Value variance, Value scale,
                Value bias, double epsilon) {
  const Value deviation = b.Map(Function::kSqrt, {Shift(b, variance, epsilon)});
  const Value factor =
      scale ? b.Div(scale, deviation) : Reciprocal(b, deviation);
  const Value offset =
      b.Sub(bias ? bias : Like(b, mean, 0), b.Mul(mean, factor));
  return b.Cast(ScaleChannels(b, x, factor, offset), x.dtype());
}

Value GroupNorm(Builder& b, Value x, const Expr& groups, Value scale,
                Value bias, double epsilon) {
  if (x.rank() < 2) return b.Fail("the input needs a batch and a channel axis");
  b.Check(Less(0, groups), "the number of groups must be positive");
  if (!b.ok()) return {};
  const Expr width = groups == x.dim(1) ? 1 : FloorDiv(x.dim(1), groups);
  const Value grouped =
      b.Reshape(x, {x.dim(0), groups, width * Product(SubShape(x.shape(), 2))});
  const Value normal = b.Normalize(grouped, 2, epsilon, {}, {});
  return ScaleChannels(b, b.Reshape(normal, x.shape()), scale, bias);
}

Value RmsNorm(Builder& b, Value x, int first_axis, Value scale,
              double epsilon) {
  const std::vector<int> axes =
      AxesBetween(b.Axis(first_axis, x.rank()), x.rank());
  const Value power = Mean(b, Square(b, x), axes, /*keep_axes=*/true);
  const Value normal =
      b.Div(x, b.Map(Function::kSqrt, {Shift(b, power, epsilon)}));
  return scale ? b.Mul(normal, scale) : normal;
}

}  // namespace rnnvm::compiler
