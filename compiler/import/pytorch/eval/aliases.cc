#include "compiler/import/pytorch/eval/aliases.h"

#include <algorithm>

namespace rnnvm::compiler::torch {

const AliasGraph::Node& AliasGraph::NodeOf(HeapSlot slot) const {
  static const auto* const unlinked = new Node();
  const auto found = nodes_.find(slot);
  return found == nodes_.end() ? *unlinked : found->second;
}

void AliasGraph::Link(HeapSlot copy, HeapSlot source) {
  nodes_[copy].sources.push_back(source);
  nodes_[source].copies.push_back(copy);
}

void AliasGraph::Choose(HeapSlot copy, Choice choice) {
  // A write follows every path through the choices.
  constexpr int kDeepest = 8;
  const HeapSlot source = choice.source.storage;
  const int depth = NodeOf(source).choice_depth + 1;
  if (depth > kDeepest) return Link(copy, source);
  Node& node = nodes_[copy];
  node.choice_depth = std::max(node.choice_depth, depth);
  node.choices.push_back(std::move(choice));
  nodes_[source].copies.push_back(copy);
}

std::vector<AliasGraph::Choice> AliasGraph::ChoicesOf(HeapSlot copy) const {
  return NodeOf(copy).choices;
}

std::set<HeapSlot> AliasGraph::Origins(HeapSlot slot) const {
  std::set<HeapSlot> origins;
  for (std::vector<HeapSlot> pending = {slot}; !pending.empty();) {
    const HeapSlot next = pending.back();
    pending.pop_back();
    if (!origins.insert(next).second) continue;
    const Node& node = NodeOf(next);
    pending.insert(pending.end(), node.sources.begin(), node.sources.end());
    for (const Choice& choice : node.choices)
      pending.push_back(choice.source.storage);
  }
  return origins;
}

AliasGraph::Effect AliasGraph::EffectOfWrite(HeapSlot slot,
                                             bool follows_choices) const {
  std::set<HeapSlot> reached;
  for (const HeapSlot source : NodeOf(slot).sources)
    reached.merge(Origins(source));
  if (!follows_choices) reached.merge(Origins(slot));
  reached.erase(slot);
  Effect effect = {{reached.begin(), reached.end()}};
  reached.insert(slot);
  std::vector<HeapSlot> pending(reached.begin(), reached.end());
  while (!pending.empty()) {
    const HeapSlot source = pending.back();
    pending.pop_back();
    for (const HeapSlot copy : NodeOf(source).copies) {
      if (copy == slot || AreSeparate(copy, slot)) continue;
      const bool is_exact =
          std::ranges::count(NodeOf(copy).sources, source) == 0;
      (is_exact ? effect.outdated : effect.unreadable).push_back(copy);
      if (reached.insert(copy).second) pending.push_back(copy);
    }
  }
  return effect;
}

}  // namespace rnnvm::compiler::torch
