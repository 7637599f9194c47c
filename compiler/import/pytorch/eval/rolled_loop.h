// Builds the steps of a Python loop as one IR loop.
//
// Only evaluating the body reveals what it changes. So the loop is built on
// trial, then rebuilt with what the trial found, up to a fixed point.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_ROLLED_LOOP_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_ROLLED_LOOP_H_

#include <map>
#include <string>
#include <vector>

#include "compiler/import/pytorch/eval/carried_aliases.h"
#include "compiler/import/pytorch/eval/control_flow.h"
#include "compiler/import/pytorch/eval/pytree.h"

namespace rnnvm::compiler::torch {

// How a loop carries a slot that its body writes.
struct Carried {
  enum class Mode : uint8_t {
    kWhole,
    kAppended,  // An append-only list, which becomes a scan output.
    kGrowing,   // A list that is also read: one tensor that grows.
    kPoisoned,  // The body leaves it unreadable, so nothing is carried.
  };

  Mode mode = Mode::kWhole;
  TreeSpec tree;  // Describes the content, or one item of the list.
  size_t appended_per_step = 0;
  Poison poison;
};

// What a loop's last build carried, by position in RolledLoop::Reachable().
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
        first_slot_(heap.NextSlot()),
        source_(heap.b.source()) {}

  // False, with no effect, if the steps do not fit an IR loop.
  bool TryEmit();
  // Reports why TryEmit() failed.
  void Refuse();

 private:
  // The loop's variables, and the storages and lists that they hold.
  std::vector<std::optional<HeapSlot>> Reachable() const;
  void TakeHint();
  void LeaveHint();
  bool GrowLists();

  void Build();
  ir::LoopStep Step(const Expr& number, const Values& values);
  void Save(HeapSlot slot, const Carried& carried, Values& values,
            CarriedAliases::Members& members);
  // `appended` has the stacked items of each list in Mode::kAppended.
  void Load(std::span<const Value> values, std::map<HeapSlot, Value> appended);
  void Discover(HeapSlot slot, const Object& before);
  void Collect(HeapSlot list, const Tuple& before, Carried& carried,
               Values& stacked, CarriedAliases::Members& members);
  void Finish(const ir::LoopResult& result);
  void RefuseChange(const Object& content);

  Heap& heap_;
  Builder& b_;
  const PythonLoop& loop_;
  int64_t first_step_;
  HeapSlot first_slot_;  // This one and later ones are local to a step.
  std::string source_;
  std::map<HeapSlot, Carried> carried_;
  // Moved to carried_ only once the builder has finished the loop.
  std::map<HeapSlot, Carried> discovered_;
  CarriedAliases aliases_;
  // Whether the latest build found something that it had not assumed.
  bool has_learned_ = false;
};

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_ROLLED_LOOP_H_
