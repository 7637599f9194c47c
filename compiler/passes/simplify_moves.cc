// Removes copies. Each rule leaves every element where it was.

#include "compiler/passes/patterns.h"
#include "compiler/passes/rules.h"

namespace rnnvm::passes {
namespace {

// An update of a slice that is then written back becomes one update of the
// whole tensor. So a cache that is updated piece by piece is copied once.
Value FlattenUpdate(const Node& node, Rewriter& rewriter) {
  ir::Builder& b = rewriter.builder();
  const Value part = b.View(node.inputs[0], node.spec);
  std::vector<const Node*> edits;
  for (Value edited = node.inputs[1]; edited != part;
       edited = edits.back()->inputs[0]) {
    const Node* edit = rewriter.SoleProducer(edited);
    if (edit == nullptr || edit->op != Op::kUpdate) return {};
    edits.push_back(edit);
  }
  Value whole = node.inputs[0];
  for (auto edit = edits.rbegin(); edit != edits.rend(); ++edit) {
    whole = b.Update(whole, node.spec.Then((*edit)->spec), (*edit)->inputs[1]);
  }
  return whole;
}

Value SimplifyConcat(const Node& node, Rewriter& rewriter) {
  const auto axis = static_cast<int>(node.ints[0]);
  if (const Value view = JoinViews(rewriter.builder(), node.inputs, axis))
    return view;
  // Flattening a long chain of appends would take quadratic time.
  constexpr size_t kMostParts = 64;
  Values parts;
  for (const Value part : node.inputs) {
    const Node* inner = rewriter.SoleProducer(part);
    if (inner != nullptr && inner->op == Op::kConcat &&
        inner->ints == node.ints && inner->inputs.size() < kMostParts) {
      parts.insert(parts.end(), inner->inputs.begin(), inner->inputs.end());
    } else {
      parts.push_back(part);
    }
  }
  return parts == node.inputs ? Value()
                              : rewriter.builder().Concat(parts, axis);
}

// Indexing an axis of size 1 can only pick its one element, or fail.
Value SimplifyGather(const Node& node, ir::Builder& b) {
  const Value data = node.inputs[0];
  const Value indices = node.inputs[1];
  if (indices.dim(-1) != 1 || data.dim(0) != 1) return {};
  b.CheckRange(indices, -1, 0, "index");
  return b.BroadcastTo(b.Squeeze(data, 0), node.outputs[0].shape());
}

}  // namespace

void SimplifyMoves(Node& node, Rewriter& rewriter) {
  if (node.op == Op::kUpdate) {
    rewriter.Replace(node.outputs[0], FlattenUpdate(node, rewriter));
  } else if (node.op == Op::kConcat) {
    rewriter.Replace(node.outputs[0], SimplifyConcat(node, rewriter));
  } else if (node.Is(Opcode::kGather)) {
    rewriter.Replace(node.outputs[0], SimplifyGather(node, rewriter.builder()));
  }
}

}  // namespace rnnvm::passes
