// Builds the steps of a Python loop as one IR loop.
//
// What the body changes shows only by evaluating it. So the loop is built on
// trial, and again with what that found, until nothing more is found.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_ROLLED_LOOP_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_ROLLED_LOOP_H_

#include <map>
#include <string>
#include <vector>

#include "compiler/import/pytorch/eval/carried_aliases.h"
#include "compiler/import/pytorch/eval/loops.h"
#include "compiler/import/pytorch/eval/pytree.h"

namespace rnnvm::compiler::torch {

// How a loop hands on a cell that its body changes.
struct Carried {
  enum class Mode : uint8_t {
    kWhole,
    kAppended,  // A list that the body only appends to: the IR stacks those.
    kGrowing,   // A list that it also reads, as one tensor that grows.
    kPoisoned,  // The body leaves it unreadable, so nothing is handed on.
  };

  Mode mode = Mode::kWhole;
  Form form;  // Of the content, or of an element of the list.
  size_t appended_per_step = 0;
  Poison poison;
};

// What the last build of a loop carried, by position in
// RolledLoop::Reachable().
struct LoopHint {
  std::map<size_t, Carried> carried;
};

class RolledLoop {
 public:
  RolledLoop(Heap& heap, const PythonLoop& loop, int64_t first_step)
      : heap_(heap),
        b_(heap.b),
        loop_(loop),
        first_step_(first_step),
        first_cell_(heap.NextCell()),
        source_(heap.b.source()) {}

  // False, with no effect, if the steps do not fit an IR loop.
  bool TryEmit();
  // For after TryEmit() has failed: reports why.
  void Refuse();

 private:
  // The loop's variables, and the storages and lists that they hold.
  std::vector<std::optional<Cell>> Reachable() const;
  void TakeHint();
  void LeaveHint();
  bool GrowLists();

  void Build();
  ir::LoopStep Step(const Expr& number, const Values& values);
  void Save(Cell cell, const Carried& carried, Values& values,
            CarriedAliases::Slots& slots);
  // `appended` has a run for each list in Mode::kAppended.
  void Load(std::span<const Value> values, std::map<Cell, Value> appended);
  void Discover(Cell cell, const Object& before);
  void Collect(Cell list, const Tuple& before, Carried& carried,
               Values& stacked, CarriedAliases::Slots& slots);
  void Finish(const ir::LoopResult& result);
  void RefuseChange(const Object& content);

  Heap& heap_;
  Builder& b_;
  const PythonLoop& loop_;
  int64_t first_step_;
  Cell first_cell_;  // This one and later ones are local to a step.
  std::string source_;
  std::map<Cell, Carried> carried_;
  // They join carried_ only once the builder has finished with the loop.
  std::map<Cell, Carried> discovered_;
  CarriedAliases aliases_;
  // Whether the latest build found something that it had not assumed.
  bool has_learned_ = false;
};

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_ROLLED_LOOP_H_
