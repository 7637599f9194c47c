// Holds a model's mutable state: storages, lists, attributes and variables.
// Each is a slot with its current content. This is the one place where in-place
// operators and writes through views are converted to SSA.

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

// The new contents of some slots.
using Changes = std::map<HeapSlot, Object>;

struct LoopHint;

class Heap {
 public:
  explicit Heap(Builder& builder) : b(builder) {}

  // ---- Slots ----

  HeapSlot New(Object content);
  HeapSlot NextSlot() const { return static_cast<HeapSlot>(slots_.size()); }
  const Object& Get(HeapSlot slot) const {
    return slots_[static_cast<size_t>(slot)];
  }
  void Set(HeapSlot slot, Object content);
  void Apply(const Changes& changes);
  // Runs `body`, then undoes and returns its writes to the slots that existed
  // before. New slots keep their contents.
  Changes Isolate(const std::function<void()>& body);

  // ---- Containers ----

  // Refuses tuples that are too deep or too large.
  Object NewTuple(Objects items);
  List NewList(Objects items) { return {New(Tuple(std::move(items)))}; }
  // The items of a tuple, list or dict. A list's may include StackedItems.
  Tuple Items(const Object& container);
  void SetItems(HeapSlot container, Objects items);

  // ---- Tensors ----

  Tensor NewTensor(Value value, Strides strides = Contiguous());
  // A new Python object for the same elements, as detach() gives.
  Tensor NewIdentity(Tensor tensor);
  // The tensor after any in-place changes of its shape.
  Tensor Current(Tensor tensor) const;
  Value Read(const Tensor& tensor);
  // Casts and broadcasts `value`. Each alias sees it, or is poisoned.
  Tensor Write(const Tensor& tensor, Value value);
  // A write of an unknown value, which makes every alias unreadable too.
  void Spoil(const Tensor& tensor, const Poison& poison);
  // Makes `tensor` itself the given view of it.
  void ChangeShape(const Tensor& tensor, const Tensor& view);
  Tensor View(const Tensor& tensor, const ir::ViewSpec& spec);
  Tensor Reshape(const Tensor& tensor, const Shape& shape);

  // ---- Aliases ----

  // The storage or the list's slot that a write to the object changes, if any.
  std::optional<HeapSlot> MemoryOf(const Object& object) const;
  // Records that `copy` may really be any of `sources`, or a part of one.
  void MayAlias(const Object& copy, const Objects& sources);
  // Records that `copy` is `source` if `condition` holds, and not otherwise.
  void AliasIf(const Tensor& copy, const Expr& condition, Tensor source);
  // The poison in the object's memory, if a write to an alias has left any.
  const Poison* FindPoison(const Object& object) const;
  // The number of copies before `end` whose conditional source was written.
  size_t CountOutdated(HeapSlot end) const {
    return std::distance(outdated_.begin(), outdated_.lower_bound(end));
  }

  // ---- Errors ----

  // Reports a value that is needed at compile time but is not known. In a trial
  // this only fails the trial, since unrolling may make it known.
  Value Unknown(const std::string& message);
  // Builds `body` in a new block, which the caller may inline. Null on failure.
  std::optional<ir::Arm> Trial(const std::function<void()>& body);
  // Reports an object of the wrong type, or the cause of its poison.
  Value Mismatch(const Object& object, const std::string& wanted);
  bool Spend(int64_t units = 1) { return b.ok() && budget_.Spend(b, units); }

  Builder& b;
  AliasGraph aliases;
  bool defers_unsupported = false;  // See ops/unsupported.h.
  // Inside a scripted function, where `training` is as in eval mode. A trace
  // has no functions.
  bool is_in_script = false;

  // ---- What loops need to know of one another ----

  // The product of the counts of the enclosing short loops.
  int64_t unrolled_steps = 1;
  // The lengths of the lists whose last item may be smaller than the others.
  std::set<ir::Fingerprint> uneven_lengths;
  std::map<std::string, std::shared_ptr<const LoopHint>>
      loop_hints;  // By source.

 private:
  Value Follow(Value parent, const ViewOp& op);
  Tensor Derive(const Tensor& tensor, ViewOp op);
  Value ReadStorage(HeapSlot storage);
  void PoisonCopies(HeapSlot storage);
  // `writers` are the copies through whose choices the write has come.
  Tensor Store(const Tensor& tensor, Value value,
               std::vector<HeapSlot> writers);
  void InvalidateAliases(HeapSlot written, bool follows_choices,
                         const std::vector<HeapSlot>& writers = {});

  std::deque<Object> slots_;
  // The old contents, for each Isolate() in progress.
  struct Journal {
    HeapSlot first_new;
    Changes originals;
  };
  std::vector<Journal> journals_;
  std::set<HeapSlot> outdated_;
  WorkBudget budget_;
  int trials_ = 0;
  bool trial_lacks_knowledge_ = false;
};

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_HEAP_H_
