// Sorts the nodes of an unrolled loop into steps.
//
// A row is a view of one position on an axis of the loop's length. A node
// belongs to the step of the latest row that it depends on. This is only a
// guess at the loop, which the replay in step.h proves or discards.

#ifndef RNNVM_COMPILER_PASSES_ROLL_TIMELINE_H_
#define RNNVM_COMPILER_PASSES_ROLL_TIMELINE_H_

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/passes/passes.h"

namespace rnnvm::passes {

// The views that read nearly every position of some axis, with that axis.
struct RowViews {
  Expr length;
  int count = 0;  // The length in the export.
  absl::flat_hash_map<const Node*, int> axes;
};

// One entry for each length.
std::vector<RowViews> FindRowViews(const ir::Graph& graph);

class Timeline {
 public:
  static constexpr int kInvariant = -1;

  Timeline(const ir::Graph& graph, const RowViews& rows, bool is_reversed);

  const Expr& length() const { return rows_.length; }
  int count() const { return rows_.count; }
  bool is_reversed() const { return is_reversed_; }

  int StepOf(const Node* node) const;
  int StepOf(Value value) const { return StepOf(value.node()); }
  const std::vector<const Node*>& NodesOf(int step) const {
    return nodes_[step];
  }
  // The axis of time in the node's input, or -1 if the node is no row.
  int RowAxis(const Node* node) const;
  // Whether the value depends on more than the rows of its own step.
  bool ReadsState(Value value) const;
  // What plays the part of `value` in another step; else null.
  Value Counterpart(Value value, int step) const;

 private:
  struct Place {
    int step = kInvariant;
    int row_axis = -1;
    bool reads_state = false;
    // Equal for nodes that do the same in different steps.
    ir::Fingerprint role;
  };

  ir::Fingerprint RoleOf(const Node& node, const Place& place) const;

  const RowViews& rows_;
  bool is_reversed_;
  absl::flat_hash_map<const Node*, Place> places_;
  std::vector<std::vector<const Node*>> nodes_;
  std::vector<std::map<ir::Fingerprint, const Node*>> roles_;
};

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_ROLL_TIMELINE_H_
