// When the memory behind each value is last read.

#ifndef RNNVM_COMPILER_CODEGEN_LIFETIMES_H_
#define RNNVM_COMPILER_CODEGEN_LIFETIMES_H_

#include <map>
#include <vector>

#include "compiler/codegen/layouts.h"
#include "compiler/ir/graph.h"

namespace rnnvm::codegen {

inline bool IsAlias(const ir::Node* node) {
  return node != nullptr &&
         (node->op == ir::Op::kView || node->op == ir::Op::kReshape);
}

// A read through a view, or a reshape that needs no copy, is a read of the
// value behind it. A read in a nested block is one by the node that holds the
// block.
class Lifetimes {
 public:
  Lifetimes(const ir::Graph& graph, const Layouts& layouts);

  // Whether nothing reads `value` after `node`, which is in the same block and
  // reads it at most `allowed` times.
  bool EndsBy(ir::Value value, const ir::Node& node, int allowed) const;
  bool ShareMemory(ir::Value a, ir::Value b) const {
    return lives_[a.id()].root == lives_[b.id()].root;
  }
  // The block of a node's output or of a parameter; else null.
  const ir::Block* BlockOf(ir::Value value) const {
    return lives_[value.id()].block;
  }

 private:
  struct Life {
    const ir::Block* block = nullptr;
    int root = -1;
    int last_read = -1;
    int reads_there = 0;
  };

  void Scan(const ir::Block& block);
  void Read(ir::Value value);

  const Layouts& layouts_;
  std::vector<Life> lives_;
  std::map<const ir::Block*, int> cursor_;
  std::map<const ir::Node*, int> positions_;
};

}  // namespace rnnvm::codegen

#endif  // RNNVM_COMPILER_CODEGEN_LIFETIMES_H_
