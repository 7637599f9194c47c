#include "compiler/import/common/pooling.h"

#include <algorithm>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"

namespace rnnvm::compiler {
namespace {

// The options with ceil_mode spelled as more padding at the end.
ir::WindowOptions WithCeiling(Value x, const Pooling& pooling) {
  ir::WindowOptions options = pooling.options;
  for (int k = 0; pooling.ceil_mode && k < pooling.window.size(); ++k) {
    const int64_t stride = options.strides[k];
    const Expr extent = (pooling.window[k] - 1) * options.dilations[k] + 1;
    const Expr end = x.dim(k + 2) + options.pads_begin[k];
    const Expr padded = end + options.pads_end[k];
    // The last window must still start before the end of the input.
    const Expr last =
        Min(CeilDiv(padded - extent, stride), FloorDiv(end - 1, stride));
    options.pads_end[k] = Max(last * stride + extent - end, 0);
  }
  return options;
}

// The primitive has at most two spatial axes, but pooling is separable.
Value PoolAnyRank(Builder& b, pool::Kind kind, Value x,
                  const std::vector<int64_t>& window,
                  const ir::WindowOptions& options) {
  if (window.size() <= 2) return b.Pool(kind, x, window, options);
  for (int k = 0; k < window.size(); ++k) {
    const Value moved = b.MoveAxis(x, k + 2, -1);
    const Shape outer = SubShape(moved.shape(), 0, moved.rank() - 1);
    const Value pooled = b.Pool(
        kind, b.Reshape(moved, {1, Product(outer), moved.dim(-1)}), {window[k]},
        {{options.strides[k]},
         {options.dilations[k]},
         {options.pads_begin[k]},
         {options.pads_end[k]}});
    x = b.MoveAxis(b.Reshape(pooled, Joined(outer, {pooled.dim(-1)})), -1,
                   k + 2);
  }
  return x;
}

}  // namespace

Value AdaptivePool(Builder& b, reduce::Kind kind, Value x, int64_t bins) {
  constexpr int64_t kMaxUnevenBins = 1024;
  const int axis = x.rank() - 1;
  if (axis < 1) return b.Fail("the input has too few axes for the output size");
  const Expr size = x.dim(axis);
  if (bins < 1) return b.Fail("an output size must be positive");
  if (const auto width = DivideExactly(size, bins)) {
    const Shape shape = Replaced(x.shape(), axis, axis, {bins, *width});
    return b.Reduce(kind, b.Reshape(x, shape), {axis + 1}, /*keep_axes=*/false);
  }
  if (bins > kMaxUnevenBins)
    return Refuse(b, "more than ", kMaxUnevenBins,
                  " uneven bins are not supported");
  Values parts;
  for (int64_t bin = 0; bin < bins; ++bin) {
    const Expr start = FloorDiv(size * bin, bins);
    const Value part =
        b.Narrow(x, axis, start, CeilDiv(size * (bin + 1), bins) - start);
    parts.push_back(b.Reduce(kind, part, {axis}, /*keep_axes=*/true));
  }
  return b.Concat(parts, axis);
}

bool CheckPooling(Builder& b, Value x, const Pooling& pooling) {
  const ir::WindowOptions& options = pooling.options;
  const int spatial = x.rank() - 2;
  bool fits = spatial >= 1 && options.pads_begin.size() == spatial &&
              options.pads_end.size() == spatial;
  for (const auto* list :
       {&pooling.window, &options.strides, &options.dilations}) {
    fits &= list->size() == spatial &&
            std::all_of(list->begin(), list->end(),
                        [](int64_t n) { return n >= 1 && n <= kMaxSize; });
  }
  if (!fits) {
    Fail(b,
         "the window, strides, dilations and pads must be "
         "positive, with one for each spatial axis of ",
         ir::ToString(x.shape()));
  }
  return b.ok();
}

Value Pool(Builder& b, pool::Kind kind, Value x, const Pooling& pooling) {
  if (!CheckPooling(b, x, pooling)) return {};
  return b.Cast(PoolAnyRank(b, kind, AsFloat(b, x), pooling.window,
                            WithCeiling(x, pooling)),
                x.dtype());
}

Value AveragePool(Builder& b, Value x, const Pooling& pooling,
                  bool count_padding) {
  const Value sums = Pool(b, pool::kSum, x, pooling);
  if (!b.ok()) return {};
  // The divisor pools a tensor of ones that covers the counted positions.
  ir::WindowOptions outside = WithCeiling(x, pooling);
  // Each row has its own, so that rows of a stream can restart.
  Shape counted = {x.dim(0).IsConstant() ? 1 : x.dim(0), 1};
  bool all_count = true;
  double window_size = 1;
  for (int k = 0; k < pooling.window.size(); ++k) {
    const Expr before = count_padding ? pooling.options.pads_begin[k] : 0;
    const Expr after =
        count_padding ? Min(pooling.options.pads_end[k], outside.pads_end[k])
                      : 0;
    counted.push_back(x.dim(k + 2) + before + after);
    outside.pads_begin[k] = outside.pads_begin[k] - before;
    outside.pads_end[k] = outside.pads_end[k] - after;
    all_count &= outside.pads_begin[k] == 0 && outside.pads_end[k] == 0;
    window_size *= pooling.window[k];
  }
  if (all_count) return Scale(b, sums, 1 / window_size);
  const Value counts =
      PoolAnyRank(b, pool::kSum, b.Full(counted, 1), pooling.window, outside);
  return b.Cast(b.Div(sums, counts), x.dtype());
}

}  // namespace rnnvm::compiler
