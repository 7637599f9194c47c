// The gather and scatter family.

#include <algorithm>
#include <map>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

// The IR lets a negative index count from the end, but these operators do not.
Value PlainIndices(Builder& b, Value indices, const Expr& size) {
  indices = b.Cast(indices, DType::kI64);
  b.CheckRange(indices, 0, size - 1, "index");
  return indices;
}

Object Embedding(Call& call) {
  call.IgnoreFrom(2);  // They concern only gradients.
  const Value table = call.TensorAt(0, "weight");
  return call.b.Gather(
      table, PlainIndices(call.b, call.TensorAt(1, "indices"), table.dim(0)),
      0);
}

Value IndexVector(Call& call, Value x, int axis) {
  const Value indices =
      PlainIndices(call.b, call.TensorAt(2, "index"), x.dim(axis));
  return indices.rank() == 0 ? call.b.Unsqueeze(indices, 0) : indices;
}

Value IndexSelect(Call& call) {
  const Value x = call.Input();
  const int axis = call.Axis(1, "dim", x.rank());
  return call.b.Gather(x, IndexVector(call, x, axis), axis);
}

Value Gather(Call& call) {
  call.IgnoreFrom(3);  // It concerns only gradients.
  const Value x = call.Input();
  const int axis = call.Axis(1, "dim", x.rank());
  return call.b.GatherElements(
      x, PlainIndices(call.b, call.TensorAt(2, "index"), x.dim(axis)), axis);
}

Value Scatter(Call& call, const std::string& reduce) {
  const std::map<std::string, scatter::Mode> modes = {
      {"", scatter::kAssign},       {"add", scatter::kAdd},
      {"sum", scatter::kAdd},       {"multiply", scatter::kMultiply},
      {"prod", scatter::kMultiply}, {"amax", scatter::kMax},
      {"amin", scatter::kMin}};
  Builder& b = call.b;
  if (!modes.contains(reduce))
    return Refuse(b, "reduce='", reduce, "' is not supported");
  const Value x = call.Input();
  const int axis = call.Axis(1, "dim", x.rank());
  const Value indices = PlainIndices(b, call.TensorAt(2, "index"), x.dim(axis));
  Value source = b.Cast(call.TensorAt(3, "src"), x.dtype());
  for (int k = 0; k < source.rank(); ++k)
    source = b.Narrow(source, k, 0, indices.dim(k));
  return b.ScatterElements(x, indices, b.BroadcastTo(source, indices.shape()),
                           axis, modes.at(reduce));
}

// Writes whole slices along one axis.
Lowering IndexWrite(scatter::Mode mode) {
  return [mode](Call& call) {
    Builder& b = call.b;
    const Value x = call.Input();
    const int axis = call.Axis(1, "dim", x.rank());
    const Value indices = IndexVector(call, x, axis);
    const Shape shape = Replaced(x.shape(), axis, axis, {indices.dim(0)});
    const Value source = Scale(b, b.Cast(call.TensorAt(3), x.dtype()),
                               call.Number(Call::kKeyword, "alpha", 1));
    return b.ScatterElements(
        x, b.BroadcastTo(AlongAxis(b, indices, axis, x.rank()), shape),
        b.BroadcastTo(source, shape), axis, mode);
  };
}

// NumPy's advanced indexing, brought to the form of GatherNd.
struct AdvancedIndex {
  std::vector<int> order;  // Moves the indexed axes to the front.
  Value coordinates;       // [selection..., indexed axes]
  int selection_rank = 0;
  int position = 0;  // Where the selection's axes go in the result.

  // Moves the selection's axes from the front to their position, or back.
  Value Place(Builder& b, Value x, bool back) const {
    std::vector<int> axes = AxesBetween(0, x.rank());
    if (!b.ok()) return {};
    std::rotate(axes.begin(), axes.begin() + (back ? position : selection_rank),
                axes.begin() + selection_rank + position);
    return b.Transpose(x, axes);
  }
};

AdvancedIndex ReadIndex(Call& call, Value x) {
  Builder& b = call.b;
  AdvancedIndex index;
  Values columns;
  int axis = 0;
  for (const Object& item : call.ItemsAt(1, "indices")) {
    if (item.Is<None>()) {
      ++axis;
      continue;
    }
    const Value given = ToValue(call.heap, item);
    const bool is_mask =
        given.dtype() == DType::kBool || given.dtype() == DType::kU8;
    const Value selected = is_mask ? NonZero(b, given) : Value();
    for (int k = 0; k < (is_mask ? given.rank() : 1); ++k) {
      if (is_mask)
        b.CheckEqual(given.dim(k), x.dim(axis), "the size of the mask");
      columns.push_back(is_mask ? b.Select(selected, 1, k)
                                : b.Cast(given, DType::kI64));
      index.order.push_back(axis++);
    }
  }
  if (axis > x.rank() || columns.empty())
    b.Fail("the number of indices does not fit the tensor");
  if (!b.ok()) return {};
  Shape selection;
  for (const Value column : columns)
    selection = b.BroadcastShapes(selection, column.shape());
  for (Value& column : columns) column = b.BroadcastTo(column, selection);
  index.coordinates = b.Stack(columns, selection.size());
  index.selection_rank = selection.size();
  const bool adjacent =
      index.order.back() - index.order.front() + 1 == index.order.size();
  index.position = adjacent ? index.order.front() : 0;
  for (int other = 0; other < x.rank(); ++other) {
    if (std::ranges::count(index.order, other) == 0)
      index.order.push_back(other);
  }
  return index;
}

Value Index(Call& call) {
  const Value x = call.Input();
  const AdvancedIndex index = ReadIndex(call, x);
  return index.Place(
      call.b,
      call.b.GatherNd(call.b.Transpose(x, index.order), index.coordinates),
      /*back=*/false);
}

Value IndexPut(Call& call) {
  Builder& b = call.b;
  const Value x = call.Input();
  Value values = b.Cast(call.TensorAt(2, "values"), x.dtype());
  const bool accumulate = call.Flag(3, "accumulate");
  call.IgnoreFrom(4);  // "unsafe" only skips checks.
  // x[mask] = number needs no size that depends on data.
  if (const Objects items = call.ItemsAt(1, "indices");
      items.size() == 1 && items[0].IsTensor() && values.rank() == 0 &&
      !accumulate) {
    const Value mask = ToValue(call.heap, items[0]);
    if (mask.dtype() == DType::kBool)
      return b.Where(AlongAxis(b, mask, mask.rank() - 1, x.rank()), values, x);
  }
  const AdvancedIndex index = ReadIndex(call, x);
  const Value moved = b.Transpose(x, index.order);
  const Shape selected =
      index.Place(b, b.GatherNd(moved, index.coordinates), /*back=*/false)
          .shape();
  while (values.rank() > selected.size() && b.ok())
    values = b.Squeeze(values, 0);
  const Value updates =
      index.Place(b, b.BroadcastTo(values, selected), /*back=*/true);
  std::vector<int> inverse(index.order.size());
  for (int axis = 0; axis < inverse.size(); ++axis)
    inverse[index.order[axis]] = axis;
  return b.Transpose(b.ScatterNd(moved, index.coordinates, updates,
                                 accumulate ? scatter::kAdd : scatter::kAssign),
                     inverse);
}

Value MaskedSelect(Call& call) {
  Builder& b = call.b;
  const Value x = call.Input();
  const Value mask = call.TensorAt(1, "mask");
  const Shape shape = b.BroadcastShapes(x.shape(), mask.shape());
  const auto flat = [&](Value value) {
    return b.Reshape(b.BroadcastTo(value, shape), {Product(shape)});
  };
  const Value positions = TruePositions(b, flat(mask));
  return b.Gather(flat(x), positions, 0);
}

Value OneHot(Call& call) {
  Builder& b = call.b;
  const Expr classes = call.Size(1, "num_classes", -1);
  if (classes == -1)
    return b.Refuse(
        "the number of classes is not given. Call one_hot(x, num_classes=N).");
  const Value indices = b.Unsqueeze(PlainIndices(b, call.Input(), classes), -1);
  return b.Cast(b.Map(Function::kEqual, {indices, b.Iota(classes)}),
                DType::kI64);
}

}  // namespace

void AddIndexingOperators(OperatorTable& table) {
  table["embedding"] = table["quantized::embedding_byte"] = Embedding;
  table["gather"] = Gather;
  table["index"] = table["_unsafe_index"] = Index;
  table["index_add"] = IndexWrite(scatter::kAdd);
  table["index_copy"] = table["index_fill"] = IndexWrite(scatter::kAssign);
  table["index_put"] = table["_index_put_impl"] = IndexPut;
  table["index_select"] = IndexSelect;
  table["masked_select"] = MaskedSelect;
  table["nonzero"] = [](Call& call) { return NonZero(call.b, call.Input()); };
  table["one_hot"] = OneHot;
  table["scatter"] = table["scatter_reduce"] = [](Call& call) {
    return Scatter(call, call.String(4, "reduce", ""));
  };
  table["scatter_add"] = With(Scatter, "add");
}

}  // namespace rnnvm::compiler::torch
