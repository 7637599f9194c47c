// One step of an unrolled loop, as a body that can be built again for any step.

#ifndef RNNVM_COMPILER_PASSES_ROLL_STEP_H_
#define RNNVM_COMPILER_PASSES_ROLL_STEP_H_

#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/passes/roll/timeline.h"

namespace rnnvm::passes {

// Gives one value for equal constants. Builder compares large ones by address,
// but an exporter may store the weights again for each step.
class ConstantPool {
 public:
  Value Intern(Value value);

 private:
  std::map<ir::Fingerprint, Values> buckets_;
};

// The values of a step are numbered as slots: first those that it takes from
// earlier steps, and then the outputs of its nodes.
class Step {
 public:
  // With `starts_early`, work such as `h @ W` counts as the start of the step
  // that reads it, and not as the end of the step that made h.
  static std::optional<Step> Extract(const Timeline& timeline, int number,
                                     bool starts_early);

  int number() const { return number_; }
  const Values& slots() const { return slots_; }
  // For each carried value, the slot that the next step takes.
  const std::vector<int>& results() const { return results_; }
  int SlotOf(Value value) const;  // -1 if it has none.
  bool ReadsState(int slot) const { return reads_state_[slot]; }

  // The slots of step `t`. Where the graph has these nodes, they are returned.
  Values Build(ir::Builder& b, ConstantPool& pool, const Expr& t,
               const Values& carried) const;

  // Guesses what step `t` was given, from slots that it is known to have made.
  // A value that left no trace is null.
  Values GuessCarried(ir::Builder& b, int t,
                      std::vector<std::pair<Value, Value>> known) const;

 private:
  Step(const Timeline& timeline, int number)
      : timeline_(&timeline), number_(number) {}

  bool StartsNextStep(Value value, int& visits_left) const;
  void Take(Value value, bool starts_early, std::set<int>& seen);
  void AddSlot(Value value, bool reads_state);
  Value BuildRow(ir::Builder& b, const Node& row, const Expr& t) const;

  const Timeline* timeline_;
  int number_;
  std::vector<const Node*> nodes_;
  Values slots_;
  std::vector<bool> reads_state_;
  absl::flat_hash_map<int, int> slot_of_;
  std::vector<int> results_;
};

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_ROLL_STEP_H_
