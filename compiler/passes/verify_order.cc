#include <algorithm>
#include <vector>

#include "compiler/passes/passes.h"

namespace rnnvm::passes {
namespace {

// The first node that reads an undefined value; `owner` for a block's result.
const ir::Node* FindFault(const ir::Block& block, const ir::Node* owner,
                          std::vector<bool>& defined) {
  const auto all_defined = [&](const std::vector<ir::Value>& values) {
    return std::ranges::all_of(values, [&](ir::Value x) {
      return x.node() == nullptr || defined[x.id()];
    });
  };
  for (const ir::Node* node : block.nodes) {
    if (!all_defined(node->inputs)) return node;
    for (const ir::Block* inner : node->blocks) {
      if (const ir::Node* fault = FindFault(*inner, node, defined))
        return fault;
    }
    for (const ir::Value output : node->outputs) defined[output.id()] = true;
  }
  if (!all_defined(block.results)) return owner;
  for (const ir::Node* node : block.nodes) {
    for (const ir::Value output : node->outputs) defined[output.id()] = false;
  }
  return nullptr;
}

}  // namespace

absl::Status VerifyOrder(const ir::Graph& graph) {
  std::vector<bool> defined(graph.value_count());
  const ir::Node* fault = FindFault(graph.body, nullptr, defined);
  if (fault == nullptr) return absl::OkStatus();
  return absl::InternalError(fault->source +
                             ": a value is read before it is made. This is a "
                             "bug in rnnvm: please report it with the model.");
}

}  // namespace rnnvm::passes
