#include "compiler/import/pytorch/eval/pytree.h"

#include <cstddef>
#include <utility>

#include "compiler/import/common/shape_ops.h"
#include "compiler/import/pytorch/eval/conversions.h"
#include "compiler/import/pytorch/eval/lazy_state.h"

namespace rnnvm::compiler::torch {
namespace {

std::optional<TreeSpec> TreeSpecAtDepth(Heap& heap, const Object& object,
                                        int depth) {
  if (depth > kMaxNesting || !heap.Spend()) return std::nullopt;
  if (object.Is<None>()) return TreeSpec();
  if (heap.FindPoison(object) != nullptr) return std::nullopt;
  if (const auto* maybe = object.As<Maybe>(); maybe && maybe->starts_as_none) {
    std::optional<TreeSpec> tree =
        TreeSpecAtDepth(heap, *maybe->value, depth + 1);
    if (tree) tree->is_optional = true;
    return tree;
  }
  if (const auto leaf = LeafOf(object)) {
    const Value value = ToValue(heap, object);
    return TreeSpec{TreeSpec::Kind::kLeaf, *leaf, value.dtype(), value.shape()};
  }
  const std::optional<Tuple> items = ChildrenOf(heap, object);
  if (!items) return std::nullopt;
  TreeSpec tree{.kind = TreeSpec::Kind::kTuple, .fields = items->fields};
  if (object.Is<List>()) tree.kind = TreeSpec::Kind::kList;
  if (object.Is<Complex>()) tree.kind = TreeSpec::Kind::kComplex;
  for (const Object& item : *items->items) {
    std::optional<TreeSpec> inner = TreeSpecAtDepth(heap, item, depth + 1);
    if (!inner) return std::nullopt;
    tree.items.push_back(*std::move(inner));
  }
  return tree;
}

}  // namespace

TreeSpec TreeSpec::Required() const {
  TreeSpec required = *this;
  required.is_optional = false;
  return required;
}

std::vector<TreeSpec> TreeSpec::Leaves() const {
  if (is_optional) {
    std::vector<TreeSpec> leaves = Required().Leaves();
    leaves.push_back({Kind::kLeaf, Leaf::kInt, DType::kI64});
    return leaves;
  }
  if (kind == Kind::kLeaf) return {*this};
  std::vector<TreeSpec> leaves;
  for (const TreeSpec& item : items) {
    for (TreeSpec& leaf : item.Leaves()) leaves.push_back(std::move(leaf));
  }
  return leaves;
}

std::optional<Tuple> ChildrenOf(Heap& heap, const Object& object) {
  if (const auto* z = object.As<Complex>())
    return Tuple({z->real, z->imaginary});
  if (object.Is<Tuple>() || object.Is<List>()) return heap.Items(object);
  return std::nullopt;
}

std::optional<TreeSpec> TreeSpecOf(Heap& heap, const Object& object) {
  return TreeSpecAtDepth(heap, object, 0);
}

bool Flatten(Heap& heap, const TreeSpec& tree, const Object& object,
             Values& values) {
  if (object.Is<Uninitialized>() || (tree.is_optional && object.Is<None>())) {
    for (const TreeSpec& leaf : tree.Leaves())
      values.push_back(Placeholder(heap.b, leaf));
    return true;
  }
  if (tree.is_optional) {
    const auto* maybe = object.As<Maybe>();
    const bool fits =
        (!maybe || maybe->starts_as_none) &&
        Flatten(heap, tree.Required(), maybe ? *maybe->value : object, values);
    values.push_back(
        heap.b.FromExpr(maybe ? maybe->token : SizeToken(heap, object)));
    return fits;
  }
  if (tree.kind == TreeSpec::Kind::kNone) return object.Is<None>();
  if (tree.kind == TreeSpec::Kind::kLeaf) {
    if (LeafOf(object) != tree.leaf) return false;
    const Value value = ToValue(heap, object);
    values.push_back(heap.b.Cast(value, tree.dtype));
    return value.rank() == tree.shape.size() &&
           ir::StorageType(value.dtype()) == ir::StorageType(tree.dtype);
  }
  const std::optional<Tuple> items = ChildrenOf(heap, object);
  if (!items || items->size() != tree.items.size() ||
      object.Is<Complex>() != (tree.kind == TreeSpec::Kind::kComplex))
    return false;
  for (size_t index = 0; index < items->size(); ++index) {
    if (!Flatten(heap, tree.items[index], (*items)[index], values))
      return false;
  }
  return true;
}

Object Unflatten(Heap& heap, const TreeSpec& tree,
                 std::span<const Value>& values, const Strides& strides) {
  if (tree.is_optional) {
    auto value = std::make_shared<const Object>(
        Unflatten(heap, tree.Required(), values, strides));
    const Expr token =
        heap.b.ToExpr(std::exchange(values, values.subspan(1)).front());
    return Maybe{token, std::move(value), /*starts_as_none=*/true};
  }
  if (tree.kind == TreeSpec::Kind::kNone) return None();
  if (tree.kind == TreeSpec::Kind::kLeaf) {
    const Value value = values.front();
    values = values.subspan(1);
    if (tree.leaf == Leaf::kTensor) return heap.NewTensor(value, strides);
    return FromValue(heap, value, tree.leaf);
  }
  if (tree.kind == TreeSpec::Kind::kComplex) {
    const Values parts(values.begin(), values.begin() + 2);
    values = values.subspan(2);
    return Complex{heap.NewTensor(parts[0], std::nullopt),
                   heap.NewTensor(parts[1], std::nullopt)};
  }
  Objects items;
  for (const TreeSpec& item : tree.items)
    items.push_back(Unflatten(heap, item, values, strides));
  if (tree.kind == TreeSpec::Kind::kList) return heap.NewList(std::move(items));
  Tuple tuple(std::move(items));
  tuple.fields = tree.fields;
  return tuple;
}

Value Placeholder(Builder& b, const TreeSpec& leaf) {
  Shape shape = leaf.shape;
  for (Expr& size : shape) {
    // Any other size may not be defined on this path.
    if (!size.KnownAtBind()) size = 0;
  }
  return b.Full(shape, 0, leaf.dtype);
}

Value StackItems(Heap& heap, const Objects& items, const TreeSpec& element) {
  if (!items.empty()) return ToSequence(heap, Tuple(items)).Stack(heap.b, 0);
  TreeSpec none = element;
  none.shape.insert(none.shape.begin(), 0);
  return Placeholder(heap.b, none);
}

Value ElementValue(Heap& heap, const Object& item) {
  const auto* z = item.As<Complex>();
  return z ? heap.b.Stack({heap.Read(z->real), heap.Read(z->imaginary)}, -1)
           : ToValue(heap, item);
}

std::optional<TreeSpec> ElementSpec(Heap& heap, const Object& item) {
  if (item.Is<Complex>()) {
    const Value pairs = ElementValue(heap, item);
    return TreeSpec{TreeSpec::Kind::kLeaf, Leaf::kPairs, pairs.dtype(),
                    pairs.shape()};
  }
  if (const auto* stack = item.As<StackedItems>()) {
    const Value stacked = stack->tensor.value;
    return TreeSpec{TreeSpec::Kind::kLeaf, stack->element, stacked.dtype(),
                    SubShape(stacked.shape(), 1)};
  }
  return LeafOf(item) ? TreeSpecOf(heap, item) : std::nullopt;
}

}  // namespace rnnvm::compiler::torch
