// Tells which of the inputs' sizes is the sequence's length.

#include <algorithm>

#include "compiler/passes/stream/streamer.h"

namespace rnnvm::passes::stream {

std::optional<Expr> FindTime(ir::Graph& graph) {
  std::vector<Expr> sizes;
  for (const ir::Port& input : graph.inputs) {
    for (const Expr& size : input.value.shape()) {
      if (!size.IsConstant() && std::ranges::count(sizes, size) == 0)
        sizes.push_back(size);
    }
  }
  ir::Shape stepped;
  ir::Shape slid;
  for (const Node* node : graph.body.nodes) {
    if (node->Is(Opcode::kRecurrence))
      stepped.push_back(node->inputs[kernels::recurrence::kX].dim(0));
    if (node->op == Op::kLoop) stepped.push_back(node->scalars[0]);
    if (node->Is(Opcode::kConv))
      slid.push_back(node->inputs[0].dim(2) * node->inputs[0].dim(3));
  }
  for (const ir::Shape* lengths : {&stepped, &slid}) {
    for (const Expr& length : *lengths) {
      for (const Expr& size : sizes) {
        if (length.Uses(size.AsSymbol().value_or(-1))) return size;
      }
    }
  }
  if (!stepped.empty() || !slid.empty() || sizes.size() != 1)
    return std::nullopt;
  graph.warnings.push_back(
      "--stream found no recurrence or convolution, and takes the size " +
      sizes[0].ToString() + " for time");
  return sizes[0];
}

}  // namespace rnnvm::passes::stream
