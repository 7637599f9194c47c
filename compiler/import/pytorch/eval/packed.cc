#include "compiler/import/pytorch/eval/packed.h"

#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"

namespace rnnvm::compiler::torch {
namespace {

// [steps, B]: whether each row is still running.
Value LiveMask(Builder& b, const Packed& packed, const Expr& steps) {
  return b.Map(Function::kLess,
               {b.Unsqueeze(b.Iota(steps), 1), packed.lengths});
}

}  // namespace

Packed Pack(Builder& b, Value padded, Value lengths) {
  if (padded.rank() < 2)
    b.Fail("the padded input needs a time axis and a batch axis");
  if (!RequireRank(b, lengths, 1, "lengths")) return {};
  lengths = b.Cast(lengths, DType::kI64);
  const Expr steps = padded.dim(0);
  b.CheckEqual(lengths.dim(0), padded.dim(1), "the number of lengths");
  b.CheckRange(lengths, 1, steps, "length");
  const Value drops = b.Sub(b.Slice(lengths, 0, 0, Max(lengths.dim(0) - 1, 0)),
                            b.Slice(lengths, 0, 1, kOpenEnd));
  b.CheckRange(
      drops, 0, steps,
      "with enforce_sorted=True, the drop from one length to the next");
  const Expr longest = Min(Max(b.ToExpr(b.Select(lengths, 0, 0)), 0), steps);
  return {padded, lengths, steps, longest};
}

Value Materialize(Builder& b, const Packed& packed) {
  if (!packed.padded)
    return Sum(b, b.Cast(LiveMask(b, packed, packed.longest), DType::kI64), {1},
               /*keep_axes=*/false);
  const Value live = MergeAxes(b, LiveMask(b, packed, packed.steps), 0, 1);
  return b.Gather(MergeAxes(b, packed.padded, 0, 1), TruePositions(b, live), 0);
}

Packed Repad(Builder& b, Value data, const Packed& layout) {
  const Value live = LiveMask(b, layout, layout.steps);
  const Value counts =
      b.CumulativeSum(b.Cast(MergeAxes(b, live, 0, 1), DType::kI64), 0);
  Packed packed = layout;
  packed.padded =
      b.Gather(data, b.Reshape(Shift(b, counts, -1), live.shape()), 0);
  packed.is_zero_padded = false;
  packed.storage.reset();
  return packed;
}

Value Unpack(Builder& b, const Packed& packed, const Expr& steps, double fill) {
  Value padded = packed.padded;
  if (!b.ok()) return {};
  if (steps != packed.longest) {
    b.Check(LessEqual(packed.longest, steps),
            "total_length is {}, but the longest sequence has length {}",
            {steps, packed.longest});
    std::vector<Expr> after(padded.rank());
    after[0] = Max(steps - packed.steps, 0);
    if (after[0] != 0)
      padded = b.Pad(padded, std::vector<Expr>(padded.rank()), after,
                     Like(b, padded, 0));
  }
  padded = b.Narrow(padded, 0, 0, steps);
  if (packed.is_zero_padded && fill == 0) return padded;
  return b.Where(AlongAxis(b, LiveMask(b, packed, steps), 1, padded.rank()),
                 padded, Like(b, padded, fill));
}

}  // namespace rnnvm::compiler::torch
