#include "compiler/import/common/selection.h"

#include "compiler/import/common/statistics.h"

namespace rnnvm::compiler {

Value TruePositions(Builder& b, Value mask) {
  const Value ones = b.Cast(b.Cast(mask, DType::kBool), DType::kI64);
  const Expr size = mask.dim(0);
  const Expr count =
      Min(Max(b.ToExpr(Sum(b, ones, {0}, /*keep_axes=*/false)), 0), size);
  // Each true position goes to its ordinal, and all others to a spare slot 0.
  const Value slots = b.Mul(b.CumulativeSum(ones, 0), ones);
  const Value placed =
      b.ScatterElements(b.Full({size + 1}, 0, DType::kI64), slots, b.Iota(size),
                        0, scatter::kAssign);
  return b.Narrow(placed, 0, 1, count);
}

Value NonZero(Builder& b, Value x) {
  Value rest = TruePositions(b, b.Reshape(x, {Product(x.shape())}));
  if (x.rank() == 0) return b.Full({rest.dim(0), 0}, 0, DType::kI64);
  Values indices(x.rank());
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Value size = b.FromExpr(Max(x.dim(axis), 1));
    indices[axis] = b.Map(Function::kMod, {rest, size});
    rest = b.Div(rest, size);
  }
  indices[0] = rest;
  return b.Stack(indices, 1);
}

}  // namespace rnnvm::compiler
