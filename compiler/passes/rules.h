// The optimisations, as rules for the Rewriter. Each file says why its rule is
// legal.

#ifndef RNNVM_COMPILER_PASSES_RULES_H_
#define RNNVM_COMPILER_PASSES_RULES_H_

#include "compiler/options.h"
#include "compiler/passes/rewriter.h"

namespace rnnvm::passes {

void SimplifyMoves(Node& node, Rewriter& rewriter);
void SimplifyConvolution(Node& node, Rewriter& rewriter);
void FoldAffine(Node& node, Rewriter& rewriter, compiler::WeightType type);
void RecognizeNorm(Node& node, Rewriter& rewriter);
void FuseEpilogue(Node& node, Rewriter& rewriter);
void FuseMaps(Node& node, Rewriter& rewriter);
void MultiplySums(Node& node, Rewriter& rewriter);
void SinkIntoLoop(Node& node, Rewriter& rewriter);
void HoistFromLoop(Node& node, Rewriter& rewriter);
// This one looks ahead, so it first studies the graph.
Rewriter::Rule RecognizeCells(const ir::Graph& graph);

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_RULES_H_
