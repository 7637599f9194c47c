// Everything in a model that can change: storages, lists, attributes and
// variables. Each is a cell that holds its present content, so this is the one
// place where in-place operators and writes through views become SSA.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_HEAP_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_HEAP_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/import/common/limits.h"
#include "compiler/import/pytorch/eval/aliases.h"
#include "compiler/import/pytorch/eval/object.h"

namespace rnnvm::compiler::torch {

// The new contents of some cells.
using Changes = std::map<Cell, Object>;

struct LoopHint;

class Heap {
 public:
  explicit Heap(Builder& builder) : b(builder) {}

  // ---- Cells ----

  Cell New(Object content);
  Cell NextCell() const { return static_cast<Cell>(cells_.size()); }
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

  Tensor NewTensor(Value value, Strides strides = Contiguous());
  // The same elements as another Python object, as detach() gives.
  Tensor NewIdentity(Tensor tensor);
  // The tensor as in-place changes of its shape have left it.
  Tensor Current(Tensor tensor) const;
  Value Read(const Tensor& tensor);
  // Casts and broadcasts `value`. Every alias of the tensor sees it, or becomes
  // unreadable.
  Tensor Write(const Tensor& tensor, Value value);
  // Makes `tensor` itself the given view of it.
  void ChangeShape(const Tensor& tensor, const Tensor& view);
  Tensor View(const Tensor& tensor, const ir::ViewSpec& spec);
  Tensor Reshape(const Tensor& tensor, const Shape& shape);

  // ---- Aliases ----

  // The storage or the list's cell that a write to the object changes, if any.
  std::optional<Cell> MemoryOf(const Object& object) const;
  // Records that `copy` may really be any of `sources`, or a part of one.
  void MayAlias(const Object& copy, const Objects& sources);
  // Records that `copy` is `source` if `condition` holds, and not otherwise.
  void AliasIf(const Tensor& copy, const Expr& condition, Tensor source);
  // The poison in the object's memory, if a write to an alias has left any.
  const Poison* FindPoison(const Object& object) const;
  // How many of the copies before `end` have a choice whose source was written.
  size_t CountOutdated(Cell end) const {
    return std::distance(outdated_.begin(), outdated_.lower_bound(end));
  }

  // ---- Errors ----

  // For what can only be done with more known while compiling. During a trial
  // this is no error yet, since unrolling the loop may make it known.
  Value Unknown(const std::string& message);
  // Builds `body` in a block of its own, which the caller may inline. Null if
  // it fails.
  std::optional<ir::Arm> Trial(const std::function<void()>& body);
  // For an object that is not what its use needs.
  Value Mismatch(const Object& object, const std::string& wanted);
  bool Spend(int64_t steps = 1) { return b.ok() && budget_.Spend(b, steps); }

  Builder& b;
  AliasGraph aliases;

  // ---- What loops need to know of one another ----

  // The product of the counts of the enclosing short loops.
  int64_t unrolled_steps = 1;
  // The lengths of the lists whose last item may be smaller than the others.
  std::set<ir::Fingerprint> uneven_lengths;
  std::map<std::string, std::shared_ptr<const LoopHint>>
      loop_hints;  // By source.

 private:
  Value Follow(Value parent, const ViewStep& step);
  Tensor Derive(const Tensor& tensor, ViewStep step);
  Value ReadStorage(Cell storage);
  // `writers` are the copies through whose choices the write has come.
  Tensor Store(const Tensor& tensor, Value value, std::vector<Cell> writers);
  void InvalidateAliases(Cell written, bool follows_choices,
                         const std::vector<Cell>& writers = {});

  std::deque<Object> cells_;
  // The old contents, for each Isolate() in progress.
  struct Journal {
    Cell first_new;
    Changes originals;
  };
  std::vector<Journal> journals_;
  std::set<Cell> outdated_;
  StepBudget budget_;
  int trials_ = 0;
  bool trial_lacks_knowledge_ = false;
};

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_HEAP_H_
