#include "compiler/import/pytorch/eval/aliases.h"

#include <algorithm>

namespace rnnvm::compiler::torch {

const AliasGraph::Node& AliasGraph::NodeOf(Cell cell) const {
  static const auto* const unlinked = new Node();
  const auto found = nodes_.find(cell);
  return found == nodes_.end() ? *unlinked : found->second;
}

void AliasGraph::Link(Cell copy, Cell source) {
  nodes_[copy].sources.push_back(source);
  nodes_[source].copies.push_back(copy);
}

void AliasGraph::Choose(Cell copy, Choice choice) {
  // A write follows every path through the choices.
  constexpr int kDeepest = 8;
  const Cell source = choice.source.storage;
  const int depth = NodeOf(source).choice_depth + 1;
  if (depth > kDeepest) return Link(copy, source);
  Node& node = nodes_[copy];
  node.choice_depth = std::max(node.choice_depth, depth);
  node.choices.push_back(std::move(choice));
  nodes_[source].copies.push_back(copy);
}

std::vector<AliasGraph::Choice> AliasGraph::ChoicesOf(Cell copy) const {
  return NodeOf(copy).choices;
}

std::set<Cell> AliasGraph::Origins(Cell cell) const {
  std::set<Cell> origins;
  for (std::vector<Cell> pending = {cell}; !pending.empty();) {
    const Cell next = pending.back();
    pending.pop_back();
    if (!origins.insert(next).second) continue;
    const Node& node = NodeOf(next);
    pending.insert(pending.end(), node.sources.begin(), node.sources.end());
    for (const Choice& choice : node.choices)
      pending.push_back(choice.source.storage);
  }
  return origins;
}

AliasGraph::Effect AliasGraph::EffectOfWrite(Cell cell,
                                             bool follows_choices) const {
  std::set<Cell> reached;
  for (const Cell source : NodeOf(cell).sources) reached.merge(Origins(source));
  if (!follows_choices) reached.merge(Origins(cell));
  reached.erase(cell);
  Effect effect = {{reached.begin(), reached.end()}};
  reached.insert(cell);
  std::vector<Cell> pending(reached.begin(), reached.end());
  while (!pending.empty()) {
    const Cell source = pending.back();
    pending.pop_back();
    for (const Cell copy : NodeOf(source).copies) {
      if (copy == cell || AreSeparate(copy, cell)) continue;
      const bool is_exact =
          std::ranges::count(NodeOf(copy).sources, source) == 0;
      (is_exact ? effect.outdated : effect.unreadable).push_back(copy);
      if (reached.insert(copy).second) pending.push_back(copy);
    }
  }
  return effect;
}

}  // namespace rnnvm::compiler::torch
