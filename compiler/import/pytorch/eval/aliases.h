// Alias analysis: which storages and lists may be the same in PyTorch.
//
// A tensor leaves a loop, a branch or module state as an SSA value, and gets a
// new storage: a copy. Each copy is linked to the storages that it may alias. A
// write poisons those, so a dead alias costs nothing, and one that is read
// later is refused.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_ALIASES_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_ALIASES_H_

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "compiler/import/pytorch/eval/object.h"

namespace rnnvm::compiler::torch {

class AliasGraph {
 public:
  // An exact link: the copy aliases `source` if and only if `condition` holds.
  // Reads and writes follow it.
  struct Choice {
    Expr condition;
    Tensor source;
  };

  void Link(HeapSlot copy, HeapSlot source);
  // Falls back on Link() where choices would nest too deeply.
  void Choose(HeapSlot copy, Choice choice);
  // Marks two copies that never alias each other, even if they share sources.
  void Separate(HeapSlot a, HeapSlot b) { separate_.insert(std::minmax(a, b)); }
  bool AreSeparate(HeapSlot a, HeapSlot b) const {
    return separate_.contains(std::minmax(a, b));
  }

  std::vector<Choice> ChoicesOf(HeapSlot copy) const;
  // The slot, and all that it may be a copy of.
  std::set<HeapSlot> Origins(HeapSlot slot) const;

  struct Effect {
    std::vector<HeapSlot> unreadable;
    // Copies whose reads must follow their choices from now on.
    std::vector<HeapSlot> outdated;
  };
  // With `follows_choices`, the caller writes the slot's own choices too.
  Effect EffectOfWrite(HeapSlot slot, bool follows_choices) const;

 private:
  struct Node {
    std::vector<HeapSlot> sources;
    std::vector<Choice> choices;
    std::vector<HeapSlot> copies;
    int choice_depth = 0;
  };

  const Node& NodeOf(HeapSlot slot) const;

  std::map<HeapSlot, Node> nodes_;
  std::set<std::pair<HeapSlot, HeapSlot>> separate_;
};

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_ALIASES_H_
