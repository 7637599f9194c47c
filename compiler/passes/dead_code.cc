#include <algorithm>
#include <vector>

#include "compiler/passes/passes.h"

namespace rnnvm::passes {
namespace {

bool IsCheck(const Node& node) {
  return node.op == Op::kCheck ||
         (node.op == Op::kKernel && node.outputs.empty());
}

// One backward walk finds all that is needed, since uses follow definitions.
class Sweeper {
 public:
  explicit Sweeper(const ir::Graph& graph)
      : values_(graph.value_count()), symbols_(graph.symbol_count()) {}

  void Need(Value value) {
    if (!value) return;
    values_[value.id()] = true;
    Need(value.shape());
    if (const auto& elements = value.data()->elements) Need(*elements);
  }

  void Sweep(Block& block) {
    for (const Value result : block.results) Need(result);
    Need(block.scalar_results);
    std::vector<Node*> kept;
    for (auto it = block.nodes.rbegin(); it != block.nodes.rend(); ++it) {
      if (Keep(**it)) kept.push_back(*it);
    }
    block.nodes.assign(kept.rbegin(), kept.rend());
  }

 private:
  void Need(const std::vector<Expr>& exprs) {
    std::vector<int> ids;
    for (const Expr& x : exprs) x.CollectSymbols(ids);
    for (const int id : ids) symbols_[id] = true;
  }

  bool IsNeeded(const Node& node) const {
    bool has_check = IsCheck(node);
    for (const Block* block : node.blocks) {
      ForEachNode(*block,
                  [&](const Node& inner) { has_check |= IsCheck(inner); });
    }
    return has_check ||
           std::ranges::any_of(node.outputs,
                               [&](Value x) { return values_[x.id()]; }) ||
           std::ranges::any_of(node.defines, [&](const Expr& symbol) {
             return symbols_[symbol.AsSymbol().value_or(0)];
           });
  }

  bool Keep(Node& node) {
    if (!IsNeeded(node)) return false;
    // A branch's or a loop's unused results go too, but not what a loop
    // carries.
    for (size_t k = node.outputs.size();
         !node.blocks.empty() && k-- > node.inputs.size();) {
      if (values_[node.outputs[k].id()]) continue;
      node.outputs.erase(node.outputs.begin() + static_cast<ptrdiff_t>(k));
      for (Block* block : node.blocks) {
        block->results.erase(block->results.begin() +
                             static_cast<ptrdiff_t>(k));
      }
    }
    for (Block* block : node.blocks) Sweep(*block);
    ForEachUse(
        node, [&](Value value) { values_[value.id()] = true; },
        [&](const Expr& x) {
          if (!x.KnownAtBind()) Need(std::vector{x});
        });
    return true;
  }

  std::vector<bool> values_;
  std::vector<bool> symbols_;
};

}  // namespace

void RemoveDeadCode(ir::Graph& graph) {
  Sweeper sweeper(graph);
  for (const ir::Port& output : graph.outputs) sweeper.Need(output.value);
  for (const ir::State& state : graph.states) sweeper.Need(state.next);
  sweeper.Sweep(graph.body);
}

}  // namespace rnnvm::passes
