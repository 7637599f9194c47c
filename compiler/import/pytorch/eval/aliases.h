// Which storages and lists may be one in PyTorch, though they are apart here.
//
// A loop, a branch or module state hands a tensor on as a plain value, which is
// then given a storage of its own: a copy. Each copy is linked to the storages
// that it may really be. A write makes those unreadable, so an alias that is
// dead costs nothing, and one that is read later is refused.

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
  // A link that is exact: the copy is `source` if and only if `condition`
  // holds. Reads and writes follow it.
  struct Choice {
    Expr condition;
    Tensor source;
  };

  void Link(Cell copy, Cell source);
  // Falls back on Link() where choices would nest too deeply.
  void Choose(Cell copy, Choice choice);
  // Two copies that are never one, although they may have the same sources.
  void Separate(Cell a, Cell b) { separate_.insert(std::minmax(a, b)); }
  bool AreSeparate(Cell a, Cell b) const {
    return separate_.contains(std::minmax(a, b));
  }

  std::vector<Choice> ChoicesOf(Cell copy) const;
  // The cell, and all that it may be a copy of.
  std::set<Cell> Origins(Cell cell) const;

  struct Effect {
    std::vector<Cell> unreadable;
    // Copies that must look at their choices from now on.
    std::vector<Cell> outdated;
  };
  // With `follows_choices`, the caller writes the cell's own choices too.
  Effect EffectOfWrite(Cell cell, bool follows_choices) const;

 private:
  struct Node {
    std::vector<Cell> sources;
    std::vector<Choice> choices;
    std::vector<Cell> copies;
    int choice_depth = 0;
  };

  const Node& NodeOf(Cell cell) const;

  std::map<Cell, Node> nodes_;
  std::set<std::pair<Cell, Cell>> separate_;
};

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_ALIASES_H_
