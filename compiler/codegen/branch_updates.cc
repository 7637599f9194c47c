#include "compiler/codegen/branch_updates.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "compiler/codegen/buffer_assignment.h"
#include "compiler/codegen/lifetimes.h"

namespace rnnvm::codegen {
namespace {

// The tensor from outside the arm that `value` is, or is an update of; or null.
Value UpdatedTensor(Value value, const std::set<const Node*>& arm) {
  while (arm.contains(value.node())) {
    const Node& node = *value.node();
    const auto k =
        std::ranges::find(node.outputs, value) - node.outputs.begin();
    if (k >= InPlaceOperands(node) && node.op != Op::kReshape) return {};
    value = node.inputs[k];
  }
  return value.is_constant() || IsAlias(value.node()) ? Value() : value;
}

void ReplaceInArm(Block& arm, const std::map<int, Value>& replacements) {
  const auto replace = [&](std::vector<Value>& values) {
    for (Value& value : values) {
      const auto found = replacements.find(value.id());
      if (found != replacements.end()) value = found->second;
    }
  };
  replace(arm.results);
  ForEachNode(arm, [&](Node& node) {
    replace(node.inputs);
    for (Block* inner : node.blocks) replace(inner->results);
  });
}

void CarryUpdates(ir::Graph& graph, Node& branch) {
  std::set<const Node*> inside;
  for (const Block* arm : branch.blocks)
    inside.insert(arm->nodes.begin(), arm->nodes.end());
  for (size_t k = 0; k < branch.outputs.size(); ++k) {
    Value tensor = UpdatedTensor(branch.blocks[0]->results[k], inside);
    if (!tensor) tensor = UpdatedTensor(branch.blocks[1]->results[k], inside);
    if (!tensor || tensor.data()->elements ||
        tensor.shape() != branch.outputs[k].shape() ||
        std::ranges::count(branch.inputs, tensor) > 0) {
      continue;
    }
    // The outputs that start from an input come first.
    const size_t position = branch.inputs.size();
    branch.inputs.push_back(tensor);
    std::swap(branch.outputs[k], branch.outputs[position]);
    for (Block* arm : branch.blocks)
      std::swap(arm->results[k], arm->results[position]);
  }
  for (Block* arm : branch.blocks) {
    std::map<int, Value> params;
    for (const Value input : branch.inputs) {
      params[input.id()] = arm->params.emplace_back(
          graph.NewValue(input.dtype(), input.shape()));
    }
    ReplaceInArm(*arm, params);
  }
}

// Inner branches go first, so that an update can be followed through them.
void Visit(ir::Graph& graph, const Block& block, bool in_loop) {
  for (Node* node : block.nodes) {
    for (const Block* inner : node->blocks)
      Visit(graph, *inner, in_loop || node->op == Op::kLoop);
    if (in_loop && node->op == Op::kIf) CarryUpdates(graph, *node);
  }
}

}  // namespace

void CarryUpdatesThroughBranches(ir::Graph& graph) {
  Visit(graph, graph.body, /*in_loop=*/false);
}

}  // namespace rnnvm::codegen
