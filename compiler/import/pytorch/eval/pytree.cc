#include "compiler/import/pytorch/eval/pytree.h"

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compiler/import/common/shape_ops.h"
#include "compiler/import/pytorch/eval/conversions.h"

namespace rnnvm::compiler::torch {
namespace {

std::optional<Form> FormAtDepth(Heap& heap, const Object& object, int depth) {
  if (depth > kMaxNesting || !heap.Spend()) return std::nullopt;
  if (object.Is<None>()) return Form();
  if (heap.FindPoison(object) != nullptr) return std::nullopt;
  if (const auto leaf = LeafOf(object)) {
    const Value value = ToValue(heap, object);
    return Form{Form::Kind::kLeaf, *leaf, value.dtype(), value.shape()};
  }
  if (!object.Is<Tuple>() && !object.Is<List>()) return std::nullopt;
  const Tuple items = heap.Items(object);
  Form form{.kind = object.Is<List>() ? Form::Kind::kList : Form::Kind::kTuple,
            .fields = items.fields};
  for (const Object& item : *items.items) {
    std::optional<Form> inner = FormAtDepth(heap, item, depth + 1);
    if (!inner) return std::nullopt;
    form.items.push_back(*std::move(inner));
  }
  return form;
}

}  // namespace

std::vector<Form> Form::Leaves() const {
  if (kind == Kind::kLeaf) return {*this};
  std::vector<Form> leaves;
  for (const Form& item : items) {
    for (Form& leaf : item.Leaves()) leaves.push_back(std::move(leaf));
  }
  return leaves;
}

std::optional<Form> FormOf(Heap& heap, const Object& object) {
  return FormAtDepth(heap, object, 0);
}

bool Flatten(Heap& heap, const Form& form, const Object& object,
             Values& values) {
  if (object.Is<Uninitialized>()) {
    for (const Form& leaf : form.Leaves())
      values.push_back(Placeholder(heap.b, leaf));
    return true;
  }
  if (form.kind == Form::Kind::kNone) return object.Is<None>();
  if (form.kind == Form::Kind::kLeaf) {
    if (LeafOf(object) != form.leaf) return false;
    const Value value = ToValue(heap, object);
    values.push_back(heap.b.Cast(value, form.dtype));
    return value.rank() == form.shape.size() &&
           ir::StorageType(value.dtype()) == ir::StorageType(form.dtype);
  }
  if (!object.Is<Tuple>() && !object.Is<List>()) return false;
  const Tuple items = heap.Items(object);
  if (items.size() != form.items.size()) return false;
  for (size_t index = 0; index < items.size(); ++index) {
    if (!Flatten(heap, form.items[index], items[index], values)) return false;
  }
  return true;
}

Object Unflatten(Heap& heap, const Form& form, std::span<const Value>& values,
                 const Strides& strides) {
  if (form.kind == Form::Kind::kNone) return None();
  if (form.kind == Form::Kind::kLeaf) {
    const Value value = values.front();
    values = values.subspan(1);
    if (form.leaf == Leaf::kTensor) return heap.NewTensor(value, strides);
    return FromValue(heap, value, form.leaf);
  }
  Objects items;
  for (const Form& item : form.items)
    items.push_back(Unflatten(heap, item, values, strides));
  if (form.kind == Form::Kind::kList) return heap.NewList(std::move(items));
  Tuple tuple(std::move(items));
  tuple.fields = form.fields;
  return tuple;
}

Value Placeholder(Builder& b, const Form& leaf) {
  Shape shape = leaf.shape;
  for (Expr& size : shape) {
    // Any other size may not be defined on this path.
    if (!size.KnownAtBind()) size = 0;
  }
  return b.Full(shape, 0, leaf.dtype);
}

Value StackItems(Heap& heap, const Objects& items, const Form& element) {
  if (!items.empty()) return ToSequence(heap, Tuple(items)).Stack(heap.b, 0);
  Form none = element;
  none.shape.insert(none.shape.begin(), 0);
  return Placeholder(heap.b, none);
}

std::optional<Form> ElementForm(Heap& heap, const Object& item) {
  if (const auto* run = item.As<Run>()) {
    const Value stacked = run->stacked.value;
    return Form{Form::Kind::kLeaf, run->element, stacked.dtype(),
                SubShape(stacked.shape(), 1)};
  }
  return LeafOf(item) ? FormOf(heap, item) : std::nullopt;
}

}  // namespace rnnvm::compiler::torch
