#include "compiler/import/common/sums_over_size.h"

#include <vector>

#include "compiler/import/common/shape_ops.h"
#include "compiler/ir/unrolled.h"

namespace rnnvm::compiler {
namespace {

// The number of terms that the node adds up, or 0 if it is no sum.
Expr TermCount(const ir::Node& node) {
  if (node.op == ir::Op::kLoop) return node.scalars[0];
  if (node.Is(Opcode::kMatMul) || node.Is(Opcode::kCumulativeSum))
    return node.inputs[0].dim(-1);
  if (!node.Is(Opcode::kReduce) || node.ints[0] > reduce::kMean) return 0;
  return Product(SubShape(node.inputs[0].shape(), node.outputs[0].rank()));
}

bool KeepsScale(const ir::Node& node) {
  return IsAlias(&node) || node.op == ir::Op::kConcat ||
         node.Is(Opcode::kMap) || node.Is(Opcode::kReduce) ||
         (node.Is(Opcode::kMatMul) && node.inputs[1].is_constant());
}

void SpreadSums(SumsByValue& sums, const Values& from, const Values& to) {
  for (const Value source : from) {
    const auto found = sums.find(source.id());
    for (size_t k = 0; k < to.size() && found != sums.end(); ++k)
      sums[to[k].id()].insert(found->second.begin(), found->second.end());
  }
}

}  // namespace

SumsByValue FindSumsOver(const ir::Graph& graph, const ir::ChangedSize& size) {
  const auto mark = [&](SumsByValue& sums, const ir::Node& node,
                        const Values& values) {
    const Expr terms = TermCount(node);
    if (!terms.Uses(size.symbol)) return;
    for (const Value value : values)
      sums[value.id()].insert(
          {size.exported,
           AsExported(graph, terms).AsConstant().value_or(size.exported)});
  };
  std::vector<const ir::Node*> nodes;
  SumsByValue results;
  ForEachNode(graph.body, [&](const ir::Node& node) {
    nodes.push_back(&node);
    if (KeepsScale(node)) SpreadSums(results, node.inputs, node.outputs);
    mark(results, node, node.outputs);
  });
  SumsByValue terms;
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const ir::Node& node = **at;
    if (node.Is(Opcode::kMatMul) ||
        (node.Is(Opcode::kReduce) && node.ints[0] == reduce::kSum))
      mark(terms, node, node.inputs);
    if (KeepsScale(node)) SpreadSums(terms, node.outputs, node.inputs);
  }
  for (auto& [id, counts] : terms) results[id].merge(counts);
  return results;
}

}  // namespace rnnvm::compiler
