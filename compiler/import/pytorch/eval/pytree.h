// Flattens nested tuples and lists into IR values and back, as PyTorch's pytree
// does. Loops, branches and state pass objects on in the flat form.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_PYTREE_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_PYTREE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/import/pytorch/eval/heap.h"

namespace rnnvm::compiler::torch {

struct TreeSpec {
  enum class Kind : uint8_t { kNone, kLeaf, kTuple, kList, kComplex };
  Kind kind = Kind::kNone;

  Leaf leaf = Leaf::kTensor;
  DType dtype = DType::kF32;
  Shape shape;

  std::vector<TreeSpec> items;
  std::shared_ptr<const std::vector<std::string>> fields;
  // It may be None instead. A Maybe's token follows its values.
  bool is_optional = false;

  TreeSpec Required() const;
  // In the order of the flat list.
  std::vector<TreeSpec> Leaves() const;
};

// The items of a tuple or a list, or the two parts of a complex tensor.
std::optional<Tuple> ChildrenOf(Heap& heap, const Object& object);

// Empty unless the object is made of tensors, numbers and None.
std::optional<TreeSpec> TreeSpecOf(Heap& heap, const Object& object);

// Appends the object's values. False unless it matches `tree`, sizes apart.
bool Flatten(Heap& heap, const TreeSpec& tree, const Object& object,
             Values& values);

// Takes its values from the front of `values`. Each tensor is new, and is
// contiguous or of unknown strides.
Object Unflatten(Heap& heap, const TreeSpec& tree,
                 std::span<const Value>& values,
                 const Strides& strides = Contiguous());

// Zeros that match `leaf`, for a path that never reads them.
Value Placeholder(Builder& b, const TreeSpec& leaf);

// Stacks a list's items along a new first axis. `element` describes each.
Value StackItems(Heap& heap, const Objects& items, const TreeSpec& element);
// An item of a list as the one value that StackedItems hold of it.
Value ElementValue(Heap& heap, const Object& item);
// Describes a single item, or each of some StackedItems.
std::optional<TreeSpec> ElementSpec(Heap& heap, const Object& item);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_PYTREE_H_
