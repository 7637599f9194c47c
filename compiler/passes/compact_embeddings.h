// Stores the table of an embedding as halves, or as bytes with a scale for each
// row. Only the rows that a call reads are widened.

#ifndef RNNVM_COMPILER_PASSES_COMPACT_EMBEDDINGS_H_
#define RNNVM_COMPILER_PASSES_COMPACT_EMBEDDINGS_H_

#include <map>
#include <tuple>

#include "compiler/options.h"
#include "compiler/passes/rewriter.h"

namespace rnnvm::passes {

inline constexpr float kLargestHalf = 65504;

class EmbeddingCompactor {
 public:
  // `type` is kF16 or kInt8.
  void Visit(Node& gather, compiler::WeightType type, Rewriter& rewriter);

 private:
  struct Table {
    Value rows;    // Null if a weight does not fit the type.
    Value scales;  // For bytes.
  };
  using Sizes = decltype(Tensor::sizes);

  static Table Convert(ir::Builder& b, const Tensor& table, bool as_bytes);

  std::map<std::tuple<const void*, Sizes, Sizes, bool>, Table> done_;
};

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_COMPACT_EMBEDDINGS_H_
