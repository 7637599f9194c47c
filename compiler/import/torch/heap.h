// Everything in a model that can change: storages, lists, attributes and
// variables. Each is a cell that holds its present content, so this is the one
// place where in-place operators and writes through views become SSA.

#ifndef RNNVM_COMPILER_IMPORT_TORCH_HEAP_H_
#define RNNVM_COMPILER_IMPORT_TORCH_HEAP_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/import/common/limits.h"
#include "compiler/import/torch/object.h"

namespace rnnvm::compiler::torch {

// The new contents of some cells.
using Changes = std::map<Cell, Object>;

class Heap {
 public:
  explicit Heap(Builder& builder) : b(builder) {}

  // ---- Cells ----

  Cell New(Object content);
  const Object& Get(Cell cell) const {
    return cells_[static_cast<size_t>(cell)];
  }
  void Set(Cell cell, Object content);
  void Apply(const Changes& changes);
  // Runs `body`, then undoes and returns what it did to the cells that existed
  // before. Those that it made keep their contents.
  Changes Isolate(const std::function<void()>& body);

  // ---- Containers ----

  // Refuses tuples that are too deep or too large.
  Object NewTuple(Objects items);
  List NewList(Objects items) { return {New(Tuple(std::move(items)))}; }
  // The items of a tuple, a list or a dict; a list's may include runs.
  Tuple Items(const Object& container);
  void SetItems(Cell container, Objects items);

  // ---- Tensors ----

  Tensor NewTensor(Value value);
  // For a copy where PyTorch has a view. A write would be lost, so is refused.
  Object Unwritable(Object object);
  // Gives each bare Value in a result a storage.
  Object Adopt(const Object& result);
  Value Read(const Tensor& tensor);
  // Casts and broadcasts `value`. Every alias of the tensor sees it.
  Tensor Write(const Tensor& tensor, Value value);
  Tensor View(const Tensor& tensor, const ir::Window& window);
  Tensor Reshape(const Tensor& tensor, const Shape& shape);

  // ---- Errors ----

  // For what can only be done with more known while compiling. During a trial
  // this is no error yet, since unrolling the loop may make it known.
  Value Unknown(const std::string& message);
  // Builds `body` in a block that is thrown away. False if it fails.
  bool Trial(const std::function<void()>& body);
  // For an object that is not what its use needs.
  Value Mismatch(const Object& object, const std::string& wanted);
  bool Spend(int64_t steps = 1) { return b.ok() && budget_.Spend(b, steps); }

  Builder& b;

 private:
  Value Follow(Value parent, const ViewStep& step);
  Tensor Derive(const Tensor& tensor, ViewStep step);

  std::deque<Object> cells_;
  // The old contents, for each Isolate() in progress.
  struct Journal {
    Cell first_new;
    Changes originals;
  };
  std::vector<Journal> journals_;
  std::set<Cell> unwritable_;
  StepBudget budget_;
  int trials_ = 0;
  bool trial_lacks_knowledge_ = false;
};

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_TORCH_HEAP_H_
