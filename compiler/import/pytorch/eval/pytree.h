// The structure of an object, apart from the values in it. Loops, branches and
// state hand objects on as flat lists of values of one form.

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

struct Form {
  enum class Kind : uint8_t { kNone, kLeaf, kTuple, kList };
  Kind kind = Kind::kNone;

  Leaf leaf = Leaf::kTensor;
  DType dtype = DType::kF32;
  Shape shape;

  std::vector<Form> items;
  std::shared_ptr<const std::vector<std::string>> fields;

  // In the order of the flat list.
  std::vector<Form> Leaves() const;
};

// Empty unless the object is made of tensors, numbers and None.
std::optional<Form> FormOf(Heap& heap, const Object& object);

// Appends the object's values. False unless it has the form, sizes apart.
bool Flatten(Heap& heap, const Form& form, const Object& object,
             Values& values);

// Takes its values from the front of `values`. Each tensor is new, and is
// contiguous or of unknown strides.
Object Unflatten(Heap& heap, const Form& form, std::span<const Value>& values,
                 const Strides& strides = Contiguous());

// Zeros of a leaf's form, for a path that never reads them.
Value Placeholder(Builder& b, const Form& leaf);

// The elements of a list along a new first axis; each has the form `element`.
Value StackItems(Heap& heap, const Objects& items, const Form& element);
// The form of an element, or of those in a run.
std::optional<Form> ElementForm(Heap& heap, const Object& item);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_PYTREE_H_
