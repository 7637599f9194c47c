// The optimisations, as rules for the Rewriter. Each file says why its rule is
// legal.

#ifndef RNNVM_COMPILER_PASSES_RULES_H_
#define RNNVM_COMPILER_PASSES_RULES_H_

#include "compiler/options.h"
#include "compiler/passes/rewriter.h"

namespace rnnvm::passes {

void SimplifyMoves(ir::Node& node, Rewriter& rewriter);
void SimplifyConvolution(ir::Node& node, Rewriter& rewriter);
void FoldAffine(ir::Node& node, Rewriter& rewriter, compiler::WeightType type);
void FuseEpilogue(ir::Node& node, Rewriter& rewriter);
void FuseMaps(ir::Node& node, Rewriter& rewriter);
void HoistFromLoop(ir::Node& node, Rewriter& rewriter);
// These two look ahead, so they first study the graph.
Rewriter::Rule RecognizeCells(const ir::Graph& graph);
Rewriter::Rule RollUpSteps(const ir::Graph& graph);

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_RULES_H_
