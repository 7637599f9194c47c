// Operators on runs of elements whose bounds are data.

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

// How often each of 0..count-1 occurs in a vector.
Value Histogram(Builder& b, Value numbers, const Expr& count) {
  return b.ScatterElements(b.Full({count}, 0, DType::kI64), numbers,
                           b.Full(numbers.shape(), 1, DType::kI64), 0,
                           scatter::kAdd);
}

// For each position up to `length`, the last of the rising `starts` that it has
// reached.
Value SegmentNumbers(Builder& b, Value starts, const Expr& length) {
  return Shift(b,
               b.CumulativeSum(
                   b.Narrow(Histogram(b, starts, length + 1), 0, 0, length), 0),
               -1);
}

Value RepeatInterleave(Call& call) {
  Builder& b = call.b;
  // With one tensor, that holds the counts, and the result is their positions.
  const bool gives_positions = !call.Has(1);
  Value x = gives_positions ? b.Iota(call.Input().dim(0)) : call.Input();
  if (!call.Has(2, "dim")) x = AsVector(b, x);
  const int axis = call.Axis(2, "dim", x.rank(), 0);
  call.Has(Call::kKeyword, "output_size");  // It only saves PyTorch a sum.
  const Object repeats = call.Get(gives_positions ? 0 : 1);
  const Value given = b.Cast(ToValue(call.heap, repeats), DType::kI64);
  if (Product(given.shape()) == 1) {
    const Expr count = b.ToExpr(given);
    if (x.dim(axis) == 1) NoteInteger(b, ir::Literal::Kind::kSize, count);
    return RepeatEach(b, x, axis, count);
  }
  const Value counts = b.BroadcastTo(given, {x.dim(axis)});
  b.CheckRange(counts, 0, kMaxSize, "number of repeats");
  const Expr length =
      Max(b.ToExpr(Sum(b, counts, {0}, /*keep_axes=*/false)), 0);
  return b.Gather(
      x, SegmentNumbers(b, b.Sub(b.CumulativeSum(counts, 0), counts), length),
      axis);
}

// `last_offset` is the position of include_last_offset.
Value SumBags(Call& call, Value table, int last_offset, const Expr& padding) {
  constexpr int kMeanMode = 1;
  constexpr int kMaxMode = 2;
  Builder& b = call.b;
  const Value indices = b.Cast(call.TensorAt(1, "indices"), DType::kI64);
  const Value offsets = b.Cast(call.TensorAt(2, "offsets"), DType::kI64);
  if (!RequireRank(b, indices, 1, "the indices") ||
      !RequireRank(b, offsets, 1, "the offsets"))
    return {};
  const Expr length = indices.dim(0);
  const bool has_end = call.Flag(last_offset, "include_last_offset");
  const Expr bags = Max(offsets.dim(0) - has_end, 0);
  b.CheckRange(indices, 0, table.dim(0) - 1, "index");
  b.CheckRange(b.Slice(offsets, 0, 0, 1), 0, 0, "the first offset");
  if (has_end)
    b.CheckRange(b.Slice(offsets, 0, -1, kOpenEnd), length, length,
                 "the last offset");
  const Value ends = b.Narrow(
      b.Concat({offsets, b.FromExprs({1}, {length})}, 0), 0, 1, offsets.dim(0));
  b.CheckRange(b.Sub(ends, offsets), 0, length,
               "the step from one offset to the next");
  // Padding goes to a spare last bag.
  const Value bag =
      b.Where(b.Map(Function::kEqual, {indices, b.FromExpr(padding)}),
              b.FromExpr(bags), SegmentNumbers(b, offsets, length));
  Value rows = b.Gather(table, indices, 0);
  if (const Value scale = call.OptionalTensor(6, "per_sample_weights"))
    rows = b.Mul(rows, b.Unsqueeze(scale, 1));
  const int64_t mode = call.Integer(4, "mode", 0);
  Value y = b.ScatterNd(b.Full({bags + 1, table.dim(1)},
                               mode == kMaxMode ? -kInfinity : 0, rows.dtype()),
                        b.Unsqueeze(bag, 1), rows,
                        mode == kMaxMode ? scatter::kMax : scatter::kAdd);
  const Value sizes =
      b.Cast(b.Unsqueeze(Histogram(b, bag, bags + 1), 1), y.dtype());
  if (mode == kMeanMode) y = b.Div(y, Clamp(b, sizes, Like(b, y, 1), {}));
  if (mode == kMaxMode)
    y = b.Where(b.Cast(sizes, DType::kBool), y, Like(b, y, 0));
  call.Flag(3, "scale_grad_by_freq");  // These two concern only gradients.
  call.Flag(5, "sparse");
  return b.Narrow(y, 0, 0, bags);
}

// In the inner operators, a padding index of -1 stands for none.
Object EmbeddingBag(Call& call, bool is_inner) {
  const Value table = call.TensorAt(0, "weight");
  const int64_t padding = call.Integer(8, "padding_idx", -1);
  const bool wraps = padding < 0 && !is_inner && call.Has(8, "padding_idx");
  const Value y =
      SumBags(call, table, 7, wraps ? table.dim(0) + padding : padding);
  const Poison unused{
      "only the first result of embedding_bag is supported. Use "
      "torch.nn.functional.embedding_bag."};
  return Tuple({y, unused, unused, unused});
}

// {values, inverse, counts}
Object UniqueConsecutive(Call& call) {
  Builder& b = call.b;
  const bool has_axis = call.Has(3, "dim");
  const Value x = has_axis ? call.Input() : AsVector(b, call.Input());
  const int axis = call.Axis(3, "dim", x.rank(), 0);
  const Value items = b.MoveAxis(x, axis, 0);
  const Value later = b.Slice(items, 0, 1, kOpenEnd);
  const Value differs =
      b.Map(Function::kNotEqual, {later, b.Narrow(items, 0, 0, later.dim(0))});
  const Value changes =
      b.Cast(b.Reduce(reduce::kMax, differs, AxesBetween(1, x.rank()),
                      /*keep_axes=*/false),
             DType::kI64);
  const Value is_first =
      b.Narrow(b.Concat({b.Ints({1}, {1}), changes}, 0), 0, 0, items.dim(0));
  const Value firsts = TruePositions(b, is_first);
  const Value run = Shift(b, b.CumulativeSum(is_first, 0), -1);
  const Value none = b.Full({0}, 0, DType::kI64);
  // Along an axis, PyTorch gives both whether or not they are asked for.
  const bool inverts = call.Flag(1, "return_inverse") || has_axis;
  const bool counts = call.Flag(2, "return_counts") || has_axis;
  return Tuple(
      {b.Gather(x, firsts, axis),
       inverts ? b.Reshape(run, has_axis ? run.shape() : call.Input().shape())
               : none,
       counts ? Histogram(b, run, firsts.dim(0)) : none});
}

// Bisects as PyTorch does, so that NaN and unsorted bounds give its answer too.
Value Search(Call& call, const Object& bounds, const Object& values,
             bool is_right) {
  Builder& b = call.b;
  const Values pair = Promote(call.heap, {bounds, values});
  const Expr count = pair[0].dim(-1);
  const auto halve = [&](const Values& range) {
    const Value middle = b.Div(b.Add(range[0], range[1]), b.FromExpr(2));
    const Value at = b.Map(Function::kMin, {middle, b.FromExpr(count - 1)});
    const Value bound = pair[0].rank() == 1
                            ? b.Gather(pair[0], at, 0)
                            : b.GatherElements(pair[0], at, pair[0].rank() - 1);
    const Value stays_below = b.Map(
        Function::kOr, {b.Map(is_right ? Function::kLess : Function::kLessEqual,
                              {pair[1], bound}),
                        b.Map(Function::kEqual, range)});
    return Values{b.Where(stays_below, range[0], Shift(b, middle, 1)),
                  b.Where(stays_below, middle, range[1])};
  };
  Values range = {b.Full(pair[1].shape(), 0, DType::kI64),
                  b.BroadcastTo(b.FromExpr(count), pair[1].shape())};
  if (const auto known = count.AsConstant()) {
    for (int64_t left = *known; left > 0; left /= 2) range = halve(range);
  } else {
    range.push_back(b.FromExpr(count));
    range = b.Loop(std::nullopt, Less(0, count), range,
                   [&](const Expr&, const Values& carried) {
                     const Expr left = FloorDiv(b.ToExpr(carried[2]), 2);
                     ir::LoopStep step = {Less(0, left),
                                          halve({carried[0], carried[1]})};
                     step.carried.push_back(b.FromExpr(left));
                     return step;
                   })
                .carried;
  }
  const bool is_narrow = call.Flag(Call::kKeyword, "out_int32");
  return b.ok() ? b.Cast(range[0], is_narrow ? DType::kI32 : DType::kI64)
                : Value();
}

}  // namespace

void AddSegmentOperators(OperatorTable& table) {
  table["bucketize"] = [](Call& call) {
    return Search(call, call.Get(1, "boundaries"), call.Get(0),
                  call.Flag(Call::kKeyword, "right"));
  };
  table["embedding_bag"] = With(EmbeddingBag, /*is_inner=*/false);
  table["_embedding_bag"] = table["_embedding_bag_forward_only"] =
      With(EmbeddingBag, /*is_inner=*/true);
  // Its sixth argument, for pruned rows, needs a seventh that is refused.
  table["quantized::embedding_bag_byte"] = [](Call& call) {
    return SumBags(call, call.Input(), 8, -1);
  };
  table["repeat_interleave"] = RepeatInterleave;
  table["searchsorted"] = [](Call& call) {
    const bool is_right = call.Flag(Call::kKeyword, "right");
    return Search(
        call, call.Get(0), call.Get(1),
        call.String(Call::kKeyword, "side", "") == "right" || is_right);
  };
  table["unique_consecutive"] = UniqueConsecutive;
}

}  // namespace rnnvm::compiler::torch
