// Builder: gathers and scatters. Evenly spaced constant indices become views.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/builder_impl.h"
#include "compiler/ir/constants.h"

namespace rnnvm::ir {
namespace {

// The view of `shape` that constant indices[i..., k] select, if there is one.
std::optional<ViewSpec> IndexSpec(const Shape& shape, Value indices) {
  constexpr int64_t kMostScanned = 1 << 20;
  if (indices.is_constant() && indices.AsTensor().Count() > kMostScanned)
    return std::nullopt;
  auto numbers = indices.AsInts();
  auto sizes = AsConstants(indices.shape());
  if (!numbers || !sizes || numbers->empty()) return std::nullopt;
  const int64_t depth = sizes->back();
  const std::vector<int64_t> strides = DenseStrides(*sizes);
  sizes->pop_back();
  for (size_t k = 0; k < numbers->size(); ++k) {
    int64_t& index = (*numbers)[k];
    const int64_t size = shape[k % depth].bounds().low;
    if (index < 0 && shape[k % depth].IsConstant()) index += size;
    if (index < 0 || index >= size) return std::nullopt;
  }
  ViewSpec spec = {.starts = std::vector<Expr>(shape.size())};
  std::copy_n(numbers->begin(), depth, spec.starts.begin());
  for (size_t axis = 0; axis < sizes->size(); ++axis) {
    spec.axes.push_back({(*sizes)[axis]});
    for (int k = 0; k < depth && (*sizes)[axis] > 1; ++k) {
      const int64_t step = (*numbers)[strides[axis] + k] - (*numbers)[k];
      if (step != 0) spec.axes.back() = {(*sizes)[axis], k, step};
    }
  }
  for (int64_t at = 0; at < numbers->size(); ++at) {
    int64_t expected = (*numbers)[at % depth];
    for (size_t axis = 0; axis < sizes->size(); ++axis) {
      if (spec.axes[axis].source != at % depth) continue;
      expected += at / strides[axis] % (*sizes)[axis] *
                  spec.axes[axis].step.constant_term();
    }
    if ((*numbers)[at] != expected) return std::nullopt;
  }
  for (auto axis = static_cast<int>(depth); axis < shape.size(); ++axis) {
    spec.axes.push_back({shape[axis], axis});
  }
  return spec;
}

bool SelectsEachOnce(const ViewSpec& spec) {
  std::set<int> sources;
  return std::ranges::all_of(spec.axes, [&](const ViewSpec::Axis& axis) {
    return axis.size == 1 ||
           (axis.source >= 0 && sources.insert(axis.source).second);
  });
}

Value AsIndices(Builder& b, Value indices) {
  if (indices && (indices.is_float() || indices.dtype() == DType::kBool)) {
    return b.Fail(absl::StrCat("indices must be integers, but are ",
                               NameOf(indices.dtype()), ". Cast them first."));
  }
  return b.Cast(indices, DType::kI64);
}

// The shape of data[indices[i..., k], rest...].
Shape SlicesShape(Builder& b, Value data, Value indices) {
  const int64_t depth = indices.dim(-1).AsConstant().value_or(-1);
  if (indices.rank() == 0 || depth < 1 || depth > data.rank()) {
    b.Fail(absl::StrCat("indices of shape ", ToString(indices.shape()),
                        " must end in a fixed size from 1 to the data's rank, ",
                        data.rank(), "."));
    return {};
  }
  Shape shape(indices.shape().begin(), indices.shape().end() - 1);
  shape.insert(shape.end(), data.shape().begin() + depth, data.shape().end());
  return shape;
}

// The part of `data` that element indices reach, with `axis` last.
ViewSpec ElementRows(Builder& b, Value data, Value indices, int axis) {
  b.CheckEqual(indices.rank(), data.rank(), "the rank of the indices");
  ViewSpec spec = {.starts = std::vector<Expr>(data.rank())};
  for (int k = 0; k < data.rank(); ++k) {
    if (k == axis) continue;
    b.Check(LessEqual(indices.dim(k), data.dim(k)),
            "the indices have size {} where the data has only {}. Check the "
            "input shapes.",
            {indices.dim(k), data.dim(k)});
    spec.axes.push_back({indices.dim(k), k});
  }
  spec.axes.push_back({data.dim(axis), axis});
  return spec;
}

// Notes the furthest of constant indices[i..., k] along each axis of `data`.
void NoteIndices(Builder& b, Value data, Value indices) {
  if (b.graph().changed_sizes.empty() || !b.ok()) return;
  const auto numbers = indices.AsInts().value_or(std::vector<int64_t>());
  const int64_t depth = indices.dim(-1).constant_term();
  for (int axis = 0; axis < depth && !numbers.empty(); ++axis) {
    int64_t furthest = 0;
    for (size_t k = axis; k < numbers.size(); k += depth)
      furthest = std::max(furthest, numbers[k]);
    if (furthest > 0 || numbers[axis] == 0)
      b.Note({Literal::Kind::kIndex, static_cast<double>(furthest),
              data.dim(axis)});
  }
}

Value EmitScatter(Builder& b, Opcode opcode, Value data, Value indices,
                  Value updates, scatter::Mode mode) {
  const bool widen = mode != scatter::kAssign && !data.is_float();
  const DType dtype = widen ? DType::kI64 : data.dtype();
  const Value wide = b.Cast(data, dtype);
  Node node = {.opcode = opcode,
               .inputs = {wide, indices, b.Cast(updates, dtype)},
               .ints = {mode}};
  return b.Cast(b.Emit(std::move(node), {{dtype, data.shape()}})[0],
                data.dtype());
}

}  // namespace

Value Builder::Gather(Value data, Value indices, int axis) {
  axis = Axis(axis, data.rank());
  indices = AsIndices(*this, indices);
  if (!Require({data, indices})) return {};
  Value gathered;
  const Value front = MoveAxis(data, axis, 0);
  if (Product(indices.shape()) == 1 && indices.AsExprs()) {
    const Expr index = ToExpr(indices);
    if (const auto known = index.AsConstant())
      Note({Literal::Kind::kIndex, static_cast<double>(*known), front.dim(0)});
    gathered = Select(front, 0, index);
    for (int k = 0; k < indices.rank(); ++k) gathered = Unsqueeze(gathered, 0);
  } else {
    gathered = GatherNd(front, Unsqueeze(indices, -1));
  }
  for (int k = 0; k < axis; ++k) {
    gathered = MoveAxis(gathered, indices.rank() + k, k);
  }
  return gathered;
}

Value Builder::GatherNd(Value data, Value indices) {
  indices = AsIndices(*this, indices);
  const Shape shape = SlicesShape(*this, data, indices);
  if (!Require({data, indices})) return {};
  NoteIndices(*this, data, indices);
  if (auto spec = IndexSpec(data.shape(), indices)) return View(data, *spec);
  return EmitOne({.opcode = Opcode::kGather, .inputs = {data, indices}},
                 data.dtype(), shape);
}

Value Builder::GatherElements(Value data, Value indices, int axis) {
  axis = Axis(axis, data.rank());
  const Value rows = View(data, ElementRows(*this, data, indices, axis));
  indices = MoveAxis(AsIndices(*this, indices), axis, -1);
  return MoveAxis(
      EmitOne({.opcode = Opcode::kGatherElements, .inputs = {rows, indices}},
              data.dtype(), indices.shape()),
      -1, axis);
}

Value Builder::ScatterElements(Value data, Value indices, Value updates,
                               int axis, scatter::Mode mode) {
  axis = Axis(axis, data.rank());
  const ViewSpec spec = ElementRows(*this, data, indices, axis);
  CheckEqual(updates.rank(), indices.rank(), "the rank of the updates");
  for (int k = 0; k < indices.rank(); ++k) {
    updates = Narrow(updates, k, 0, indices.dim(k));
  }
  indices = MoveAxis(AsIndices(*this, indices), axis, -1);
  updates = MoveAxis(updates, axis, -1);
  return Update(data, spec,
                EmitScatter(*this, Opcode::kScatterElements, View(data, spec),
                            indices, updates, mode));
}

Value Builder::ScatterNd(Value data, Value indices, Value updates,
                         scatter::Mode mode) {
  indices = AsIndices(*this, indices);
  updates = BroadcastTo(updates, SlicesShape(*this, data, indices));
  if (!Require({data, indices, updates})) return {};
  NoteIndices(*this, data, indices);
  const std::optional<ViewSpec> spec = IndexSpec(data.shape(), indices);
  if (mode == scatter::kAssign && spec && SelectsEachOnce(*spec)) {
    return Update(data, *spec, updates);
  }
  return EmitScatter(*this, Opcode::kScatter, data, indices, updates, mode);
}

void Builder::CheckRange(Value x, const Expr& low, const Expr& high,
                         const std::string& what) {
  x = Cast(x, DType::kI64);
  if (const auto elements = SymbolicElements(x)) {
    for (const Expr& element : *elements) {
      Check(And(LessEqual(low, element), LessEqual(element, high)),
            what + " {} is out of range: it must be from {} to {}.",
            {element, low, high});
    }
    return;
  }
  Emit({.opcode = Opcode::kCheckRange,
        .inputs = {x},
        .scalars = {low, high},
        .message = what},
       {});
}

}  // namespace rnnvm::ir
