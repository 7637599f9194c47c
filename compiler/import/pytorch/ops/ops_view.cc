// Operators whose results alias their input.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/pytorch/ops/operators.h"
#include "compiler/import/pytorch/ops/results.h"

namespace rnnvm::compiler::torch {
namespace {

using ir::ViewSpec;

// Lowers to the view that `choose` describes.
Lowering Viewing(const std::function<ViewSpec(Call&, Value)>& choose) {
  return [choose](Call& call) {
    return call.heap.View(call.Self(), choose(call, call.Input()));
  };
}

ViewSpec SliceSpec(Call& call, Value x, int first) {
  const int axis = call.Axis(first, "dim", x.rank(), 0);
  const Expr start = call.Size(first + 1, "start", 0);
  const Expr end = call.Size(first + 2, "end", kOpenEnd);
  const int64_t step = call.Integer(first + 3, "step", 1);
  if (step < 1) call.b.Fail("the step of a slice must be positive");
  ViewSpec spec = call.b.SliceSpec(x.shape(), axis, start, end, step);
  NoteSlice(call.b, x.shape(), axis, start, end, spec);
  return spec;
}

ViewSpec SelectSpec(Call& call, Value x, int first) {
  const int axis = call.Axis(first, "dim", x.rank());
  const Expr index = call.Size(first + 1, "index");
  NoteInteger(call.b, ir::Literal::Kind::kIndex, index, x.dim(axis));
  return call.b.SelectSpec(x.shape(), axis, index);
}

// The functional form of a write through such a view.
Lowering Scattered(ViewSpec (*choose)(Call&, Value, int first)) {
  return [choose](Call& call) {
    const Value x = call.Input();
    const Value update = call.b.Cast(call.TensorAt(1, "src"), x.dtype());
    return call.b.Update(x, choose(call, x, 2), update);
  };
}

Object SelectOperator(Call& call) {
  // The first of the batch sizes is the size of the batch.
  const Object self = call.Get(0);
  if (const auto* packed = self.As<Packed>();
      packed && !packed->padded && call.Size(2, "index") == 0) {
    call.Axis(1, "dim", 1);
    return call.b.FromExpr(packed->lengths.dim(0));
  }
  return call.heap.View(call.Self(), SelectSpec(call, call.Input(), 1));
}

ViewSpec Part(Builder& b, Value x, int axis, const Expr& start,
              const Expr& size) {
  ViewSpec spec = ViewSpec::Identity(x.shape());
  if (x.rank() == 0) b.Fail("a scalar has no axis to divide");
  b.Check(And(And(LessEqual(0, start), LessEqual(0, size)),
              LessEqual(start + size, x.dim(axis))),
          "{} positions from {} do not fit the size {}",
          {size, start, x.dim(axis)});
  if (!b.ok()) return spec;
  spec.starts[axis] = start;
  spec.axes[axis].size = size;
  return spec;
}

ViewSpec Narrow(Call& call, Value x) {
  const int axis = call.Axis(1, "dim", x.rank());
  const Expr start = call.Size(2, "start");
  const Expr length = call.Size(3, "length");
  ViewSpec spec =
      Part(call.b, x, axis, Select(Less(start, 0), start + x.dim(axis), start),
           length);
  NoteSlice(call.b, x.shape(), axis, start, start + length, spec);
  return spec;
}

ViewSpec Unsqueeze(Call& call, Value x) {
  ViewSpec spec = ViewSpec::Identity(x.shape());
  spec.axes.insert(spec.axes.begin() + call.Axis(1, "dim", x.rank() + 1), {1});
  return spec;
}

Object Squeeze(Call& call) {
  const Value x = call.Input();
  Squeezed squeezed =
      SqueezeAxes(call.b, x.shape(), call.Axes(1, "dim", x.rank()));
  Tensor view = call.heap.View(call.Self(), squeezed.spec);
  view.kept = std::move(squeezed.kept);
  return view;
}

ViewSpec Permuted(Builder& b, Value x, const std::vector<int>& order) {
  ViewSpec spec = ViewSpec::Identity(x.shape());
  b.CheckEqual(order.size(), x.rank(), "the number of axes in the permutation");
  for (int axis = 0; axis < x.rank() && b.ok(); ++axis)
    spec.axes[axis] = {x.dim(order[axis]), order[axis]};
  return spec;
}

ViewSpec Swapped(Builder& b, Value x, int64_t first, int64_t second) {
  std::vector<int> order = AxesBetween(0, x.rank());
  if (x.rank() > 0)
    std::swap(order[b.Axis(first, x.rank())], order[b.Axis(second, x.rank())]);
  return Permuted(b, x, order);
}

ViewSpec Reversed(Call& call, Value x) {
  std::vector<int> order = AxesBetween(0, x.rank());
  std::ranges::reverse(order);
  return Permuted(call.b, x, order);
}

ViewSpec MoveDim(Call& call, Value x) {
  const std::vector<int> from =
      NormalizeAxes(call.b, call.Integers(1, "source"), x.rank());
  const std::vector<int> to =
      NormalizeAxes(call.b, call.Integers(2, "destination"), x.rank());
  call.b.CheckEqual(to.size(), from.size(), "the number of destinations");
  std::vector<int> order = AxesBetween(0, x.rank());
  std::map<int, int> moved;
  for (size_t k = 0; k < from.size() && call.b.ok(); ++k) {
    std::erase(order, from[k]);
    moved[to[k]] = from[k];
  }
  for (const auto& [destination, source] : moved)
    order.insert(order.begin() + destination, source);
  return Permuted(call.b, x, order);
}

ViewSpec Expanded(Builder& b, Value x, const Shape& shape) {
  ViewSpec spec{std::vector<Expr>(x.rank())};
  if (shape.size() < x.rank()) b.Fail("expand cannot drop axes");
  for (const Expr& size : shape) {
    const int source =
        x.rank() - static_cast<int>(shape.size() - spec.axes.size());
    if (source < 0 || (x.dim(source) == 1 && size != -1)) {
      b.Check(LessEqual(0, size), "the size {} is negative", {size});
      spec.axes.push_back({size});
    } else if (size == -1 || size == x.dim(source)) {
      spec.axes.push_back({x.dim(source), source});
    } else {
      const Expr same = Equal(x.dim(source), size);
      b.Check(Or(same, Equal(x.dim(source), 1)),
              "the size {} cannot be expanded to {}", {x.dim(source), size});
      spec.axes.push_back(
          {size, source, x.dim(source).IsConstant() ? 1 : same});
    }
  }
  return spec;
}

Object BroadcastTensors(Call& call) {
  Objects items = call.ItemsAt(0, "tensors");
  Shape shape;
  for (const Object& item : items)
    shape = call.b.BroadcastShapes(shape, ToValue(call.heap, item).shape());
  for (Object& item : items) {
    Call one(call.heap, {{item}});
    item = call.heap.View(one.Self(), Expanded(call.b, one.Input(), shape));
  }
  return call.heap.NewList(std::move(items));
}

// A view cannot step along two axes at once. So flatten each matrix, and take
// every (columns + 1)th element.
Object DiagonalView(Call& call) {
  Builder& b = call.b;
  const Value x = call.Input();
  const Expr offset = call.Size(1, "offset", 0);
  const std::vector<int> pair = NormalizeAxes(
      b, {call.Integer(2, "dim1", 0), call.Integer(3, "dim2", 1)}, x.rank());
  if (!b.ok()) return None();
  std::vector<int> order = AxesBetween(0, x.rank());
  for (const int axis : pair) {
    std::erase(order, axis);
    order.push_back(axis);
  }
  const Expr rows = x.dim(pair[0]);
  const Expr columns = x.dim(pair[1]);
  const Tensor matrices = call.heap.View(call.Self(), Permuted(b, x, order));
  const Shape shape = Joined(SubShape(matrices.value.shape(), 0, x.rank() - 2),
                             {rows * columns});
  const Expr length =
      Max(Min(rows + Min(offset, 0), columns - Max(offset, 0)), 0);
  ViewSpec spec = ViewSpec::Identity(shape);
  spec.starts.back() =
      Select(length, Max(offset, 0) - Min(offset, 0) * columns, 0);
  spec.axes.back() = {length, x.rank() - 2, columns + 1};
  Tensor view = call.heap.View(call.heap.Reshape(matrices, shape), spec);
  view.strides = std::nullopt;
  return view;
}

Object DiagonalScatter(Call& call) {
  const Tensor copy = call.heap.NewTensor(call.Input());
  Call view(call.heap, {{copy},
                        {call.Get(2, "offset")},
                        {call.Get(3, "dim1")},
                        {call.Get(4, "dim2")}});
  if (const Object diagonal = DiagonalView(view); call.b.ok())
    call.heap.Write(*diagonal.As<Tensor>(), call.TensorAt(1, "src"));
  return call.heap.Read(copy);
}

// view() always aliases. reshape() copies to merge non-contiguous axes.
Object Reshaped(Call& call, const Shape& shape, bool always_aliases) {
  const Tensor self = call.Self();
  const Tensor view = call.heap.Reshape(self, shape);
  NoteReshape(call.b, call.Input(), view.value);
  if (always_aliases || !call.b.ok()) return view;
  const Shape before = call.Input().shape();
  const std::optional<Expr> is_view =
      ReshapesAsView(self.strides, before, view.value.shape());
  const bool stays_contiguous =
      is_view && is_view == IsContiguous(self.strides, before);
  return ViewOrCopy(call.heap, view, is_view,
                    stays_contiguous ? Contiguous() : std::nullopt);
}

Object ReshapeAs(Call& call, bool always_aliases) {
  return Reshaped(call, call.TensorAt(1, "other").shape(), always_aliases);
}

Object View(Call& call) {
  if (call.Get(1, "size").Is<Int>())
    return call.b.Refuse("view(dtype) is not supported. Use to(dtype).");
  return Reshaped(call, call.Sizes(1, "size"), /*always_aliases=*/true);
}

// Only as a reshape, since we do not follow PyTorch's choice of strides.
Object AsStrided(Call& call) {
  const Shape shape = call.Sizes(1, "size");
  const Shape strides = call.Sizes(2, "stride");
  bool is_reshape = strides.size() == shape.size() &&
                    call.Size(3, "storage_offset", 0) == 0 &&
                    call.Self().strides == Contiguous() &&
                    Product(shape) == Product(call.Input().shape());
  for (size_t axis = 0; is_reshape && axis < shape.size(); ++axis) {
    is_reshape =
        shape[axis] == 1 || strides[axis] == Product(SubShape(shape, axis + 1));
  }
  if (is_reshape) return Reshaped(call, shape, /*always_aliases=*/true);
  return call.b.Refuse(
      "as_strided is supported only as a reshape. Use unfold, expand or "
      "permute.");
}

Object FlattenAxes(Call& call) {
  const Shape shape = call.Input().shape();
  const int first = call.Axis(1, "start_dim", shape.size(), 0);
  const int last = call.Axis(2, "end_dim", shape.size(), -1);
  const Expr merged = Product(SubShape(shape, first, last + 1));
  return Reshaped(call, Replaced(shape, first, last, {merged}),
                  /*always_aliases=*/false);
}

Object UnflattenAxes(Call& call) {
  const Shape shape = call.Input().shape();
  const int axis = call.Axis(1, "dim", shape.size());
  return Reshaped(call, Replaced(shape, axis, axis, call.Sizes(2, "sizes")),
                  /*always_aliases=*/true);
}

Object Parts(Call& call, int axis, const Shape& sizes) {
  const Value x = call.Input();
  Objects parts;
  Expr start = 0;
  for (const Expr& size : sizes) {
    parts.push_back(
        call.heap.View(call.Self(), Part(call.b, x, axis, start, size)));
    start = start + size;
  }
  call.b.CheckEqual(start, x.dim(axis), "the sum of the parts' sizes");
  return call.heap.NewList(std::move(parts));
}

// `count` parts of `size`, except that the last takes what is left.
Object EqualParts(Call& call, int axis, const Expr& size, int64_t count) {
  if (count < 1 || count > kMaxListLength)
    return Fail(call.b, "a tensor cannot be split into ", count, " parts");
  Shape sizes(count, size);
  sizes.back() = call.Input().dim(axis) - size * (count - 1);
  return Parts(call, axis, sizes);
}

Object Chunk(Call& call) {
  const Value x = call.Input();
  const int64_t chunks = std::max<int64_t>(call.Integer(1, "chunks"), 1);
  const int axis = call.Axis(2, "dim", x.rank(), 0);
  const Expr size = CeilDiv(x.dim(axis), chunks);
  // A short axis gives fewer chunks than were asked for.
  const int64_t count =
      size == 0 ? chunks
                : CeilDiv(x.dim(axis), size).AsConstant().value_or(chunks);
  call.b.Check(Or(Equal(x.dim(axis), 0), Less(size * (count - 1), x.dim(axis))),
               "an axis of size {} gives fewer than {} chunks. Use split, or "
               "fix the size with --input.",
               {x.dim(axis), count});
  return EqualParts(call, axis, size, count);
}

Object SplitOperator(Call& call) {
  const Value x = call.Input();
  const int axis = call.Axis(2, "dim", x.rank(), 0);
  if (call.Get(1).Is<List>()) return Parts(call, axis, call.Sizes(1, ""));
  const Expr size = call.Size(1, "split_size");
  const Expr total = x.dim(axis);
  call.b.Check(Less(0, size), "the size of a part must be positive");
  if (!call.b.ok()) return None();
  const Expr count = DivideExactly(total, size).value_or(CeilDiv(total, size));
  if (const auto known = count.AsConstant())
    return EqualParts(call, axis, size, std::max<int64_t>(*known, 1));
  // Stacked parts have one shape, so a possibly short last part is separate.
  const bool is_even = DivideExactly(total, size).has_value();
  const Expr whole = is_even ? count : FloorDiv(Max(total, 1) - 1, size);
  ViewSpec parts = ViewSpec::Identity(x.shape());
  parts.axes[axis].size = size;
  parts.axes.insert(parts.axes.begin(), {whole, axis, size});
  Objects items = {StackedItems{call.heap.View(call.Self(), parts),
                                Leaf::kTensor, /*is_view=*/true}};
  if (!is_even) {
    ViewSpec last = ViewSpec::Identity(x.shape());
    last.starts[axis] = whole * size;
    last.axes[axis].size = Max(total - whole * size, 0);
    items.push_back(call.heap.View(call.Self(), last));
    call.heap.uneven_lengths.insert((whole + 1).fingerprint());
  }
  return call.heap.NewList(std::move(items));
}

// At each of a list of positions, or into a number of nearly equal parts.
Object TensorSplit(Call& call) {
  const Value x = call.Input();
  const int axis = call.Axis(2, "dim", x.rank(), 0);
  const Object where = call.Get(1);
  const bool is_list =
      where.Is<List>() || (where.IsTensor() && call.TensorAt(1).rank() > 0);
  Shape ends;
  if (is_list) {
    ends =
        where.IsTensor() ? call.b.ToExprs(call.TensorAt(1)) : call.Sizes(1, "");
  } else if (const int64_t count = call.Integer(1, "sections");
             count < 1 || count > kMaxListLength) {
    return Fail(call.b, "a tensor cannot be split into ", count, " parts");
  } else {
    for (int64_t k = 1; k < count; ++k) {
      ends.push_back(k * FloorDiv(x.dim(axis), count) +
                     Min(k, Mod(x.dim(axis), count)));
    }
  }
  ends.push_back(kOpenEnd);
  Objects parts;
  Expr start = 0;
  for (const Expr& end : ends) {
    const ViewSpec spec = call.b.SliceSpec(x.shape(), axis, start, end);
    NoteSlice(call.b, x.shape(), axis, start, end, spec);
    parts.push_back(call.heap.View(call.Self(), spec));
    start = end;
  }
  return call.heap.NewList(std::move(parts));
}

Object Unbind(Call& call) {
  // A longer list is kept whole, so that a loop can index it.
  constexpr int64_t kMaxSeparateViews = 16;
  const Value x = call.Input();
  const int axis = call.Axis(1, "dim", x.rank(), 0);
  const auto count = x.dim(axis).AsConstant();
  if (!count || *count > kMaxSeparateViews) {
    ViewSpec rows = ViewSpec::Identity(x.shape());
    std::rotate(rows.axes.begin(), rows.axes.begin() + axis,
                rows.axes.begin() + axis + 1);
    return call.heap.NewList({StackedItems{call.heap.View(call.Self(), rows),
                                           Leaf::kTensor, /*is_view=*/true}});
  }
  Objects parts;
  for (int64_t index = 0; index < *count; ++index)
    parts.push_back(
        call.heap.View(call.Self(), call.b.SelectSpec(x.shape(), axis, index)));
  return call.heap.NewList(std::move(parts));
}

}  // namespace

void AddViewOperators(OperatorTable& table) {
  table["as_strided"] = AsStrided;
  table["broadcast_tensors"] = BroadcastTensors;
  table["diagonal"] = DiagonalView;
  table["diagonal_scatter"] = DiagonalScatter;
  table["chunk"] = table["unsafe_chunk"] = Chunk;
  table["expand"] = table["broadcast_to"] = Viewing([](Call& call, Value x) {
    call.Flag(2, "implicit");  // It only says who asked for the expansion.
    const Shape shape = call.Sizes(1, "size");
    NoteExpansion(call.b, x, shape);
    return Expanded(call.b, x, shape);
  });
  table["expand_as"] = Viewing([](Call& call, Value x) {
    return Expanded(call.b, x, call.TensorAt(1, "other").shape());
  });
  table["flatten"] = FlattenAxes;
  table["mT"] =
      Viewing([](Call& call, Value x) { return Swapped(call.b, x, -1, -2); });
  table["movedim"] = table["moveaxis"] = Viewing(MoveDim);
  table["narrow"] = Viewing(Narrow);
  table["permute"] = Viewing([](Call& call, Value x) {
    return Permuted(call.b, x, call.Axes(1, "dims", x.rank()));
  });
  table["reshape"] = [](Call& call) {
    return Reshaped(call, call.Sizes(1, "shape"), /*always_aliases=*/false);
  };
  table["reshape_as"] = With(ReshapeAs, /*always_aliases=*/false);
  table["select"] = SelectOperator;
  table["select_scatter"] = Scattered(SelectSpec);
  table["slice"] =
      Viewing([](Call& call, Value x) { return SliceSpec(call, x, 1); });
  table["slice_scatter"] = Scattered(SliceSpec);
  table["split"] = table["split_with_sizes"] = table["unsafe_split"] =
      table["unsafe_split_with_sizes"] = SplitOperator;
  table["squeeze"] = Squeeze;
  table["t"] = table["numpy_T"] = Viewing(Reversed);
  table["tensor_split"] = TensorSplit;
  table["transpose"] = table["swapaxes"] = Viewing([](Call& call, Value x) {
    return Swapped(call.b, x, call.Integer(1, "dim0"), call.Integer(2, "dim1"));
  });
  table["unbind"] = Unbind;
  table["unflatten"] = UnflattenAxes;
  table["unsqueeze"] = Viewing(Unsqueeze);
  table["view"] = table["_unsafe_view"] = View;
  table["view_as"] = With(ReshapeAs, /*always_aliases=*/true);
}

}  // namespace rnnvm::compiler::torch
