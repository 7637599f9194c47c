// Moves elementwise work into the loop that reads it row by row, so that it is
// done in passing and never stored for all steps. Each element is computed as
// before.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/passes/rules.h"

namespace rnnvm::passes {
namespace {

class Sinker {
 public:
  Sinker(Node& loop, Rewriter& rewriter)
      : body_(*loop.blocks[0]),
        rewriter_(rewriter),
        inside_(rewriter.builder().graph()),
        counter_(body_.scalar_params[0].AsSymbol().value_or(-1)) {}

  void Run() {
    const std::set<const Node*> own(body_.nodes.begin(), body_.nodes.end());
    for (const Node* node : body_.nodes) {
      if (IsRow(*node) && !own.contains(node->inputs[0].node()))
        CountRead(node->inputs[0]);
    }
    if (sinking_.empty()) return;
    inside_.InBlock(body_, [&] {
      for (Node* node : std::exchange(body_.nodes, {})) {
        if (IsRow(*node) && sinking_.contains(node->inputs[0].node())) {
          rewriter_.Replace(node->outputs[0],
                            Through(node->inputs[0], node->spec, 0));
        }
        body_.nodes.push_back(node);
      }
    });
    ResolveOperands(body_);
  }

 private:
  // Whether each step sees other elements: those at one position of an axis.
  bool MovesWithStep(const ViewSpec& spec) const {
    for (int axis = 0; axis < spec.starts.size(); ++axis) {
      const auto spans = [&](const ViewSpec::Axis& seen) {
        return seen.source == axis && seen.size != 1;
      };
      if (spec.starts[axis].Uses(counter_) &&
          std::ranges::none_of(spec.axes, spans))
        return true;
    }
    return false;
  }

  bool IsRow(const Node& node) const {
    return node.op == Op::kView && MovesWithStep(node.spec);
  }

  // A node sinks once all of its readers have.
  void CountRead(Value first) {
    for (Values pending = {first}; !pending.empty();) {
      const Value value = pending.back();
      pending.pop_back();
      const Node* node = value.node();
      if (node == nullptr || ++reads_[node] != value.data()->uses) continue;
      const bool is_map = node->Is(Opcode::kMap) &&
                          !node->record().can_fail({node->ints, node->floats});
      if (!is_map && node->op != Op::kView) continue;
      sinking_.insert(node);
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
  }

  // `value` through `spec`, computed in the body if it sinks.
  Value Through(Value value, const ViewSpec& spec, int depth) {
    constexpr int kDeepest = 64;
    const Node* node = value.node();
    if (!sinking_.contains(node) || !MovesWithStep(spec) || depth > kDeepest)
      return inside_.View(value, spec);
    if (node->op == Op::kView)
      return Through(node->inputs[0], node->spec.Then(spec), depth + 1);
    // What the view repeats is computed once.
    ViewSpec distinct = {spec.starts};
    ViewSpec repeats;
    for (const ViewSpec::Axis& axis : spec.axes) {
      const bool is_repeated = axis.source < 0 && axis.size != 1;
      repeats.axes.push_back(
          {axis.size,
           is_repeated ? -1 : static_cast<int>(distinct.axes.size())});
      if (!is_repeated) distinct.axes.push_back(axis);
    }
    repeats.starts.resize(distinct.axes.size());
    return inside_.View(RowOf(*node, distinct, depth), repeats);
  }

  Value RowOf(const Node& map, const ViewSpec& spec, int depth) {
    for (const auto& [seen, row] : rows_[&map]) {
      if (seen == spec) return row;
    }
    Node row = Blank(map);
    for (Value& input : row.inputs) input = Through(input, spec, depth + 1);
    const Values outputs =
        inside_.Emit(row, {{map.outputs[0].dtype(), spec.shape()}});
    return rows_[&map]
        .emplace_back(spec, outputs.empty() ? Value() : outputs[0])
        .second;
  }

  Block& body_;
  Rewriter& rewriter_;
  ir::Builder inside_;
  int counter_;
  std::map<const Node*, int> reads_;
  std::set<const Node*> sinking_;
  std::map<const Node*, std::vector<std::pair<ViewSpec, Value>>> rows_;
};

}  // namespace

void SinkIntoLoop(Node& node, Rewriter& rewriter) {
  if (node.op == Op::kLoop) Sinker(node, rewriter).Run();
}

}  // namespace rnnvm::passes
