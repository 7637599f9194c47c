// What the objects that cross a back edge may alias: those that a loop hands to
// its next step, or a module to its next call. The facts only grow, so learning
// them and evaluating again comes to an end.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CARRIED_ALIASES_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CARRIED_ALIASES_H_

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "compiler/import/pytorch/eval/heap.h"
#include "compiler/import/pytorch/eval/pytree.h"

namespace rnnvm::compiler::torch {

class CarriedAliases {
 public:
  // The cell that is carried, and the position of a tensor or a list in it.
  using Key = std::pair<Cell, int>;
  // The tensors, runs and lists at each position.
  using Slots = std::map<Key, Objects>;

  // Adds the tensors and lists of an object that has this form.
  static void AddSlots(Heap& heap, Cell owner, const Form& form,
                       const Object& object, Slots& slots);

  // Cells from `first_local` on are made anew by each evaluation. True if there
  // was anything new to learn.
  bool Learn(Heap& heap, const Slots& slots, Cell first_local);

  // Unflattens a carried object, with the strides that are known of it.
  Object Load(Heap& heap, Cell owner, const Form& form,
              std::span<const Value>& values, Slots& copies) const;
  // Links the copies that stand for the carried objects.
  void Link(Heap& heap, const Slots& copies) const;

 private:
  std::map<Key, std::set<Cell>> sources_;
  std::set<std::pair<Key, Key>> sharing_;
  std::set<Cell> strided_;  // The owners of tensors that may not be contiguous.
};

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CARRIED_ALIASES_H_
