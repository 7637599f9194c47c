// Refuses a model that may depend on an input size that its export froze.
//
// An exporter writes x.size(1) as a number, so the file cannot tell that number
// from one that the author wrote. When a size is changed, each literal that may
// have come from it makes the model suspect. No such rule is complete: only the
// module itself could show that nothing was missed.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_FROZEN_SIZES_H_
#define RNNVM_COMPILER_IMPORT_COMMON_FROZEN_SIZES_H_

#include "absl/status/status.h"
#include "compiler/ir/graph.h"

namespace rnnvm::compiler {

// An error if a check of the graph holds only at an exported size.
absl::Status RefusePinnedSizes(const ir::Graph& graph);

// An error if a literal may stand for an exported size. Each changed size must
// be a symbol in this graph.
absl::Status RefuseSuspectLiterals(const ir::Graph& graph);

// The end of every refusal that --trust-input overrules.
inline constexpr const char* kSuspicionRemedy =
    "Export the model at the size that you need, or with that size dynamic. If "
    "it does not depend on the size, add --trust-input.";

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_FROZEN_SIZES_H_
