// Which type --weights gives each layer, and whether the result fits a file.

#ifndef RNNVM_COMPILER_PASSES_WEIGHT_TYPES_H_
#define RNNVM_COMPILER_PASSES_WEIGHT_TYPES_H_

#include <string_view>

#include "absl/status/status.h"
#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace rnnvm::passes {

compiler::WeightType WeightTypeOf(std::string_view layer,
                                  const compiler::Options& options);

// Refuses a pattern that covers no layer, and weights that pass the limit of a
// file. Warns of a type that no layer can take.
absl::Status CheckWeightTypes(ir::Graph& graph,
                              const compiler::Options& options);

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_WEIGHT_TYPES_H_
