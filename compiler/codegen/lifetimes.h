// When the memory behind each value is last read.

#ifndef RNNVM_COMPILER_CODEGEN_LIFETIMES_H_
#define RNNVM_COMPILER_CODEGEN_LIFETIMES_H_

#include <map>
#include <vector>

#include "compiler/codegen/layouts.h"

namespace rnnvm::codegen {

// A read through a view, or a reshape that needs no copy, is a read of the
// value behind it. A read in a nested block is one by the node that holds the
// block.
class Lifetimes {
 public:
  Lifetimes(const ir::Graph& graph, const Layouts& layouts);

  // Whether nothing reads `value` after `node`, which is in the same block and
  // reads it at most `allowed` times.
  bool EndsBy(Value value, const Node& node, int allowed) const;
  bool ShareMemory(Value a, Value b) const {
    return lives_[a.id()].root == lives_[b.id()].root;
  }
  // The block of a node's output or of a parameter; else null.
  const Block* BlockOf(Value value) const { return lives_[value.id()].block; }

 private:
  struct Life {
    const Block* block = nullptr;
    int root = -1;
    int last_read = -1;
    int reads_there = 0;
  };

  void Scan(const Block& block);
  void Read(Value value);

  const Layouts& layouts_;
  std::vector<Life> lives_;
  std::map<const Block*, int> cursor_;
  std::map<const Node*, int> positions_;
};

}  // namespace rnnvm::codegen

#endif  // RNNVM_COMPILER_CODEGEN_LIFETIMES_H_
