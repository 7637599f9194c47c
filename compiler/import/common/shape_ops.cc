#include "compiler/import/common/shape_ops.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/common/statistics.h"

namespace rnnvm::compiler {
namespace {

// The positions that PadFromSelf reads along an axis of `size`.
Value PaddedPositions(Builder& b, const Expr& size, const Expr& before,
                      const Expr& after, PadMode mode) {
  const Value positions = IntegerRange(b, -before, size + after, 1);
  const Value last = b.FromExpr(size - 1);
  if (mode == PadMode::kWrap)
    return b.Map(Function::kMod, {positions, b.FromExpr(size)});
  const Value phase =
      b.Map(Function::kMod, {positions, b.FromExpr(Max(2 * size - 2, 1))});
  return b.Sub(last, b.Map(Function::kAbs, {b.Sub(last, phase)}));
}

// Views copy faster than a gather, and --stream can follow them.
Value PadByViews(Builder& b, Value x, int axis, const Expr& before,
                 const Expr& after, PadMode mode) {
  const Expr size = x.dim(axis);
  const auto margin = [&](const Expr& count, bool is_front) {
    if (mode == PadMode::kWrap)
      return b.Narrow(x, axis, is_front ? size - count : 0, count);
    if (mode == PadMode::kReflect)
      return b.Flip(b.Narrow(x, axis, is_front ? 1 : size - 1 - count, count),
                    axis);
    return b.BroadcastTo(b.Narrow(x, axis, is_front ? 0 : size - 1, 1),
                         Replaced(x.shape(), axis, axis, {count}));
  };
  return b.Concat({margin(before, true), x, margin(after, false)}, axis);
}

Value PadAxis(Builder& b, Value x, int axis, const Expr& before,
              const Expr& after, PadMode mode) {
  const Expr size = x.dim(axis);
  const Values padded = b.If(
      mode == PadMode::kEdge ? 1 : Less(Max(before, after), size),
      [&] { return Values{PadByViews(b, x, axis, before, after, mode)}; },
      [&] {
        return Values{
            b.Gather(x, PaddedPositions(b, size, before, after, mode), axis)};
      });
  return b.ok() ? padded[0] : Value();
}

}  // namespace

std::vector<int> AxesBetween(int first, int end) {
  std::vector<int> axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::vector<int> NormalizeAxes(Builder& b, const std::vector<int64_t>& axes,
                               int rank) {
  std::vector<int> normal;
  for (const int64_t given : axes) {
    const int axis = b.Axis(given, rank);
    if (std::ranges::count(normal, axis) > 0)
      Fail(b, "axis ", axis, " is named twice");
    if (!b.ok()) return {};
    normal.push_back(axis);
  }
  return normal;
}

Shape SubShape(const Shape& shape, int first, int end) {
  end = std::clamp<int>(end, 0, shape.size());
  return {shape.begin() + std::clamp(first, 0, end), shape.begin() + end};
}

Shape Joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Shape Replaced(const Shape& shape, int first, int last, const Shape& sizes) {
  return Joined(Joined(SubShape(shape, 0, first), sizes),
                SubShape(shape, last + 1));
}

bool RequireRank(Builder& b, Value x, int rank, const std::string& what) {
  if (x.rank() != rank) {
    Fail(b, what, " must have rank ", rank, ", but has the shape ",
         ir::ToString(x.shape()));
  }
  return b.ok();
}

Value AlongAxis(Builder& b, Value vector, int axis, int rank) {
  for (int later = axis + 1; vector && later < rank; ++later)
    vector = b.Unsqueeze(vector, vector.rank());
  return vector;
}

Value SwapAxes(Builder& b, Value x, int first, int second) {
  first = b.Axis(first, x.rank());
  second = b.Axis(second, x.rank());
  if (!b.ok()) return {};
  std::vector<int> order = AxesBetween(0, x.rank());
  std::swap(order[first], order[second]);
  return b.Transpose(x, order);
}

Value MergeAxes(Builder& b, Value x, int first, int last) {
  const Expr merged = Product(SubShape(x.shape(), first, last + 1));
  return b.Reshape(x, Replaced(x.shape(), first, last, {merged}));
}

Value AsVector(Builder& b, Value x) {
  return b.Reshape(x, {Product(x.shape())});
}

Value RepeatEach(Builder& b, Value x, int axis, const Expr& count) {
  const Shape shape = Replaced(x.shape(), axis + 1, axis, {count});
  return MergeAxes(b, b.BroadcastTo(b.Unsqueeze(x, axis + 1), shape), axis,
                   axis + 1);
}

Value InsertAxes(Builder& b, Value x, const std::vector<int64_t>& positions) {
  std::vector<int> axes =
      NormalizeAxes(b, positions, x.rank() + positions.size());
  std::ranges::sort(axes);
  for (const int axis : axes) x = b.Unsqueeze(x, axis);
  return x;
}

Values Split(Builder& b, Value x, int axis, const std::vector<Expr>& sizes) {
  Values parts;
  Expr start = 0;
  for (const Expr& size : sizes) {
    parts.push_back(b.Narrow(x, axis, start, size));
    start = start + size;
  }
  b.CheckEqual(start, x.dim(axis), "the sum of the parts' sizes");
  return parts;
}

Value Tile(Builder& b, Value x, const std::vector<Expr>& repeats) {
  b.CheckEqual(repeats.size(), x.rank(), "the number of repeat counts");
  for (int axis = 0; axis < repeats.size() && b.ok(); ++axis) {
    if (repeats[axis] == 1) continue;
    if (x.dim(axis) == 1)
      NoteInteger(b, ir::Literal::Kind::kSize, repeats[axis]);
    Shape shape = x.shape();
    shape.insert(shape.begin() + axis, repeats[axis]);
    x = MergeAxes(b, b.BroadcastTo(b.Unsqueeze(x, axis), shape), axis,
                  axis + 1);
  }
  return x;
}

ir::ViewSpec FramesSpec(Builder& b, const Shape& shape, int axis,
                        const Expr& size, int64_t hop) {
  ir::ViewSpec spec = ir::ViewSpec::Identity(shape);
  axis = b.Axis(axis, static_cast<int>(shape.size()));
  if (hop < 1 || hop > kMaxSize)
    b.Fail("the step between frames must be positive");
  if (!b.ok()) return spec;
  b.Check(And(LessEqual(0, size), LessEqual(size, shape[axis])),
          "a frame of {} does not fit the size {}", {size, shape[axis]});
  spec.axes[axis] = {FloorDiv(shape[axis] - size, hop) + 1, axis, hop};
  spec.axes.push_back({size, axis, 1});
  return spec;
}

Value Frames(Builder& b, Value x, int axis, const Expr& size, int64_t hop) {
  return b.View(x, FramesSpec(b, x.shape(), axis, size, hop));
}

Value IntegerRange(Builder& b, const Expr& start, const Expr& limit,
                   const Expr& step) {
  b.Check(NotEqual(step, 0), "the step of a range must not be 0");
  if (!b.ok()) return {};
  Value range = b.Iota(Max(-FloorDiv(start - limit, step), 0));
  if (step != 1) range = b.Mul(range, b.FromExpr(step));
  return start == 0 ? range : b.Add(range, b.FromExpr(start));
}

Value FloatRange(Builder& b, Value start, Value limit, Value step) {
  const Value span = b.Sub(b.Cast(limit, DType::kF64), start);
  const Value count = b.Map(Function::kCeil, {b.Div(span, step)});
  const Value numbers = b.Iota(Max(b.ToExpr(b.Cast(count, DType::kI64)), 0));
  return b.Cast(b.Add(b.Mul(b.Cast(numbers, DType::kF64), step), start),
                start.dtype());
}

Value DiagonalNumbers(Builder& b, const Expr& rows, const Expr& columns) {
  return b.Sub(b.Iota(columns), b.Unsqueeze(b.Iota(rows), 1));
}

Value Diagonal(Builder& b, const Expr& rows, const Expr& columns, int64_t k) {
  return b.Map(Function::kEqual,
               {DiagonalNumbers(b, rows, columns), b.FromExpr(k)});
}

Value Triangle(Builder& b, Value x, const Expr& diagonal, bool upper) {
  if (x.rank() < 2) return b.Fail("the input must have at least 2 axes");
  NoteInteger(b, ir::Literal::Kind::kWindow, diagonal, x.dim(-1));
  Values ordered = {DiagonalNumbers(b, x.dim(-2), x.dim(-1)),
                    b.FromExpr(diagonal)};
  if (upper) std::swap(ordered[0], ordered[1]);
  return b.Where(b.Map(Function::kLessEqual, ordered), x, Like(b, x, 0));
}

Value Crop(Builder& b, Value x, std::vector<Expr>& before,
           std::vector<Expr>& after) {
  for (int axis = 0; axis < before.size(); ++axis) {
    const Expr start = Max(-before[axis], 0);
    x = b.Narrow(x, axis, start, x.dim(axis) - start - Max(-after[axis], 0));
    before[axis] = Max(before[axis], 0);
    after[axis] = Max(after[axis], 0);
  }
  return x;
}

Value PadFromSelf(Builder& b, Value x, const std::vector<Expr>& before,
                  const std::vector<Expr>& after, PadMode mode) {
  for (int axis = 0; axis < before.size() && b.ok(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const Expr front = Max(before[axis], 0);
    const Expr back = Max(after[axis], 0);
    const Expr size = x.dim(axis) + before[axis] + after[axis];
    x = b.Narrow(PadAxis(b, x, axis, front, back, mode), axis,
                 front - before[axis], size);
  }
  return x;
}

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
  Value rest = TruePositions(b, AsVector(b, x));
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
