#include "compiler/passes/rewriter.h"

#include <algorithm>
#include <utility>

#include "compiler/passes/passes.h"

namespace rnnvm::passes {

Value Resolve(Value value) {
  while (value && value.data()->replacement) value = value.data()->replacement;
  return value;
}

void ResolveOperands(Node& node) {
  for (Value& input : node.inputs) input = Resolve(input);
  for (Block* block : node.blocks) ResolveOperands(*block);
}

void ResolveOperands(Block& block) {
  for (Node* node : block.nodes) ResolveOperands(*node);
  for (Value& result : block.results) result = Resolve(result);
}

void ResolveOutputs(ir::Graph& graph) {
  for (ir::Port& output : graph.outputs) output.value = Resolve(output.value);
  for (ir::State& state : graph.states) state.next = Resolve(state.next);
}

Node Blank(const Node& node) {
  Node blank = node;
  blank.outputs.clear();
  return blank;
}

absl::Status Rewriter::Run(ir::Graph& graph, const Rule& rule, bool* changed) {
  CountUses(graph);
  Rewriter rewriter(graph, rule);
  rewriter.Sweep(graph.body);
  if (!rewriter.builder_.ok()) return rewriter.builder_.status();
  ResolveOutputs(graph);
  RemoveDeadCode(graph);
  if (changed != nullptr) *changed |= rewriter.changed_;
  return rewriter.changed_ ? Verify(graph) : absl::OkStatus();
}

void Rewriter::Sweep(Block& block) {
  Block* const outer = std::exchange(block_, &block);
  ahead_.insert(block.nodes.begin(), block.nodes.end());
  builder_.InBlock(block, [&] {
    for (Node* node : std::exchange(block.nodes, {})) {
      const size_t first = block.nodes.size();
      if (builder_.ok()) Visit(*node);
      ahead_.erase(node);
      for (size_t k = first; k < block.nodes.size(); ++k)
        owners_[block.nodes[k]] = &block;
    }
  });
  for (Value& result : block.results) result = Resolve(result);
  block_ = outer;
}

void Rewriter::Visit(Node& node) {
  const auto is_replaced = [&] {
    return !node.outputs.empty() && node.blocks.empty() &&
           std::ranges::all_of(node.outputs,
                               [](Value x) { return Resolve(x) != x; });
  };
  bool inputs_changed = false;
  for (Value& input : node.inputs) {
    inputs_changed |= std::exchange(input, Resolve(input)) != Resolve(input);
  }
  if (is_replaced()) return;
  for (Block* inner : node.blocks) Sweep(*inner);
  builder_.SetSource(node.source);
  // Through the builder, so that a view of a new value folds or composes.
  if (inputs_changed && node.op == Op::kView) {
    Replace(node.outputs[0], builder_.View(node.inputs[0], node.spec));
  } else if (inputs_changed && node.op == Op::kReshape) {
    Replace(node.outputs[0],
            builder_.Reshape(node.inputs[0], node.outputs[0].shape()));
  } else {
    rule_(node, *this);
  }
  if (is_replaced()) return;
  const Node* twin = builder_.Adopt(&node);
  if (twin == &node) return;
  // Symbols cannot be replaced, so a node that defines one stays.
  if (!node.defines.empty()) block_->nodes.push_back(&node);
  for (size_t k = 0; k < node.outputs.size(); ++k)
    Replace(node.outputs[k], twin->outputs[k]);
}

void Rewriter::Replace(Value old, Value with) {
  if (with && with.shape() != old.shape()) {
    with = builder_.View(with, ViewSpec::Identity(old.shape()));
  }
  if (!with || with == old) return;
  old.data()->replacement = with;
  // `with` may be an input of the replaced node, which then no longer counts as
  // its reader.
  const bool took_over =
      old.node() && std::ranges::count(old.node()->inputs, with) > 0;
  with.data()->uses +=
      old.data()->uses - (took_over && with.data()->uses > 0 ? 1 : 0);
  changed_ = true;
}

Node* Rewriter::SoleProducer(Value value) const {
  const auto owner = owners_.find(value.node());
  const bool is_sole = owner != owners_.end() && owner->second == block_ &&
                       value.data()->uses <= 1;
  return is_sole ? value.node() : nullptr;
}

Value Rewriter::Reissue(const Node& node, DType dtype, const Shape& shape) {
  const std::string source = builder_.source();
  builder_.SetSource(node.source);
  const Value value = builder_.Emit(Blank(node), {{dtype, shape}})[0];
  builder_.SetSource(source);
  return value;
}

}  // namespace rnnvm::passes
