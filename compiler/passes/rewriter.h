// Applies a rule to each node, in order, and reconnects what it replaces.

#ifndef RNNVM_COMPILER_PASSES_REWRITER_H_
#define RNNVM_COMPILER_PASSES_REWRITER_H_

#include <functional>
#include <map>
#include <set>

#include "absl/status/status.h"
#include "compiler/passes/passes.h"

namespace rnnvm::passes {

class Rewriter {
 public:
  // May add nodes in front of `node`, and replace its outputs. A node that is
  // no longer read is left for RemoveDeadCode.
  using Rule = std::function<void(Node& node, Rewriter& rewriter)>;

  // Sweeps the whole graph once, inner blocks first, and removes dead code.
  static absl::Status Run(ir::Graph& graph, const Rule& rule,
                          bool* changed = nullptr);

  ir::Builder& builder() { return builder_; }
  Block& block() { return *block_; }

  // Does nothing if `with` is null.
  void Replace(Value old, Value with);
  void MarkChanged() { changed_ = true; }

  // The node that makes `value`, if it is in this block and has no other
  // reader: merging it into that reader saves its work.
  Node* SoleProducer(Value value) const;

  // Whether `value` is made later than the current node, which therefore cannot
  // build on it.
  bool IsAhead(Value value) const { return ahead_.contains(value.node()); }

  // A node like this one, with other inputs, attributes or shape.
  Value Reissue(const Node& node, DType dtype, const Shape& shape);

 private:
  Rewriter(ir::Graph& graph, const Rule& rule) : builder_(graph), rule_(rule) {}
  void Sweep(Block& block);
  void Visit(Node& node);

  ir::Builder builder_;
  const Rule& rule_;
  Block* block_ = nullptr;
  std::map<const Node*, const Block*> owners_;
  std::set<const Node*> ahead_;
  bool changed_ = false;
};

// What stands for `value` after the replacements so far.
Value Resolve(Value value);
// Resolves all that a node reads, or that a block reads and gives, in nested
// blocks too.
void ResolveOperands(Node& node);
void ResolveOperands(Block& block);
// Resolves the outputs and the next values of the state.
void ResolveOutputs(ir::Graph& graph);

// The node without its outputs, for Builder::Emit.
Node Blank(const Node& node);

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_REWRITER_H_
