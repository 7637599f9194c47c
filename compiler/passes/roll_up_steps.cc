// Joins a chain of one-step recurrences, as an unrolled export has, into one
// layer. The steps must share their weights, hand their state on, and read
// evenly spaced rows of one value, which therefore exists before the first.

#include <map>
#include <set>

#include "compiler/passes/patterns.h"
#include "compiler/passes/rules.h"

namespace rnnvm::passes {
namespace {

bool IsStep(const Node* node) {
  return node != nullptr && node->Is(Opcode::kRecurrence) &&
         node->inputs[recurrence::kX].dim(0) == 1 &&
         !node->inputs[recurrence::kLengths];
}

bool SameWeights(Value a, Value b) {
  if (a == b) return true;
  if (!a.is_constant() || !b.is_constant() || a.shape() != b.shape())
    return false;
  const Tensor x = a.AsTensor();
  const Tensor y = b.AsTensor();
  return (x.data == y.data && x.strides == y.strides) ||
         a.AsFloats() == b.AsFloats();
}

bool Continues(const Node& step, const Node& before) {
  const Value c = step.inputs[recurrence::kC];
  if (step.inputs[recurrence::kH] != before.outputs[recurrence::kH] ||
      step.ints != before.ints || step.floats != before.floats ||
      (c && (c != before.outputs[recurrence::kC] || c.data()->uses > 1))) {
    return false;
  }
  for (int k = recurrence::kW; k < recurrence::kTensorCount; ++k) {
    if (!SameWeights(step.inputs[k], before.inputs[k])) return false;
  }
  return true;
}

class Roller {
 public:
  explicit Roller(const ir::Graph& graph) {
    Scan(graph.body);
    ForEachNode(graph.body, [&](const Node& node) {
      for (const Block* block : node.blocks) Scan(*block);
    });
  }

  void operator()(Node& node, Rewriter& rewriter) {
    if (!next_.contains(&node) || covered_.contains(&node)) return;
    ir::Builder& b = rewriter.builder();
    std::vector<const Node*> chain = {&node};
    Values rows = {Row(rewriter, node, {})};
    const Value base = rows[0].node() ? rows[0].node()->inputs[0] : Value();
    while (next_.contains(chain.back()) &&
           Continues(*next_[chain.back()], *chain.back())) {
      const Node* step = next_[chain.back()];
      const Value row = Row(rewriter, *step, base);
      if (!row || !rows[0]) break;
      chain.push_back(step);
      rows.push_back(row);
    }
    if (chain.size() == 1) return;
    covered_.insert(chain.begin(), chain.end());
    Node layer = Blank(node);
    layer.inputs[recurrence::kX] = JoinViews(b, rows, 0);
    if (!layer.inputs[recurrence::kX]) return;
    layer.ints[cell::kReverse] = 0;
    const Value h = node.outputs[recurrence::kH];
    const Values out = b.Emit(
        layer, {{h.dtype(), h.shape()},
                {h.dtype(), node.outputs[recurrence::kC].shape()},
                {h.dtype(),
                 {static_cast<int64_t>(chain.size()), h.dim(0), h.dim(1)}}});
    for (int k = 0; k < chain.size(); ++k) {
      rewriter.Replace(chain[k]->outputs[recurrence::kH],
                       b.Select(out[recurrence::kY], 0, k));
      rewriter.Replace(chain[k]->outputs[recurrence::kC], out[recurrence::kC]);
      rewriter.Replace(chain[k]->outputs[recurrence::kY],
                       b.Narrow(out[recurrence::kY], 0, k, 1));
    }
  }

 private:
  void Scan(const Block& block) {
    std::set<const Node*> steps;
    for (const Node* node : block.nodes) {
      if (!IsStep(node)) continue;
      const Node* before = node->inputs[recurrence::kH].node();
      if (steps.contains(before)) next_.emplace(before, node);
      steps.insert(node);
    }
  }

  // The step's input as a view that is defined here, and of `base` if that is
  // given; else null.
  static Value Row(Rewriter& rewriter, const Node& step, Value base) {
    const Node* view = Resolve(step.inputs[recurrence::kX]).node();
    if (view == nullptr || view->op != Op::kView ||
        rewriter.IsAhead(Resolve(view->inputs[0])))
      return {};
    for (const Expr& start : view->spec.starts) {
      if (!start.KnownAtBind()) return {};
    }
    const Value row =
        rewriter.builder().View(Resolve(view->inputs[0]), view->spec);
    const bool is_view = row.node() != nullptr && row.node()->op == Op::kView;
    return is_view && (!base || row.node()->inputs[0] == base) ? row : Value();
  }

  std::map<const Node*, const Node*> next_;
  std::set<const Node*> covered_;
};

}  // namespace

Rewriter::Rule RollUpSteps(const ir::Graph& graph) { return Roller(graph); }

}  // namespace rnnvm::passes
