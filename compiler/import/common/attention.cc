#include "compiler/import/common/attention.h"

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"

namespace rnnvm::compiler {

Value SplitHeads(Builder& b, Value x, const Expr& heads) {
  b.Check(Less(0, heads), "the number of heads must be positive");
  if (!RequireRank(b, x, 3, "an input of attention")) return {};
  return SwapAxes(
      b, b.Reshape(x, {x.dim(0), x.dim(1), heads, FloorDiv(x.dim(2), heads)}),
      1, 2);
}

Value MergeHeads(Builder& b, Value x) {
  return MergeAxes(b, SwapAxes(b, x, 1, 2), 2, 3);
}

Value RepeatHeads(Builder& b, Value x, const Expr& heads) {
  if (x.dim(-3) == heads) return x;
  const int axis = b.Axis(-3, x.rank());
  return RepeatEach(b, x, axis, FloorDiv(heads, Max(x.dim(axis), 1)));
}

Value AttentionScores(Builder& b, Value query, Value key, Value scale) {
  if (!scale)
    scale = Reciprocal(
        b, b.Map(Function::kSqrt, {AsFloat(b, b.FromExpr(query.dim(-1)))}));
  return b.Mul(b.MatMul(query, SwapAxes(b, key, -1, -2)),
               b.Cast(scale, query.dtype()));
}

Value MaskScores(Builder& b, Value scores, Value mask) {
  if (!mask) return scores;
  return mask.is_float() ? b.Add(scores, mask)
                         : b.Where(mask, scores, Like(b, scores, -kInfinity));
}

Value CausalMask(Builder& b, Value scores, const Expr& offset) {
  return b.Map(
      Function::kLessEqual,
      {DiagonalNumbers(b, scores.dim(-2), scores.dim(-1)), b.FromExpr(offset)});
}

}  // namespace rnnvm::compiler
