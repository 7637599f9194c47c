// Alias facts for objects that cross a back edge: from a loop's step to the
// next, or from a module's call to the next. Facts are only added, so
// evaluating repeatedly reaches a fixed point.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CARRIED_ALIASES_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CARRIED_ALIASES_H_

#include <map>
#include <set>
#include <utility>

#include "compiler/import/pytorch/eval/heap.h"
#include "compiler/import/pytorch/eval/pytree.h"

namespace rnnvm::compiler::torch {

class CarriedAliases {
 public:
  // The slot that is carried, and the position of a tensor or a list in it.
  using Key = std::pair<HeapSlot, int>;
  // The tensors, stacked items and lists at each position.
  using Members = std::map<Key, Objects>;

  // Adds the tensors and lists in `object`, whose structure is `tree`.
  static void AddMembers(Heap& heap, HeapSlot owner, const TreeSpec& tree,
                         const Object& object, Members& members);

  // Returns whether it found a new fact. Slots from `first_local` on are local
  // to one evaluation.
  bool Learn(Heap& heap, const Members& members, HeapSlot first_local);

  // Unflattens a carried object, with the strides that are known of it.
  Object Load(Heap& heap, HeapSlot owner, const TreeSpec& tree,
              std::span<const Value>& values, Members& copies) const;
  // Links the copies that stand for the carried objects.
  void Link(Heap& heap, const Members& copies) const;

 private:
  std::map<Key, std::set<HeapSlot>> sources_;
  std::set<std::pair<Key, Key>> sharing_;
  std::set<HeapSlot>
      strided_;  // The owners of tensors that may not be contiguous.
};

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CARRIED_ALIASES_H_
