// Finds an unrolled loop over a size that left no literal position, because it
// has no counter, or mixes it with sizes or data, as in x[:, T - 1 - t].

#ifndef RNNVM_COMPILER_IMPORT_COMMON_FROZEN_STEPS_H_
#define RNNVM_COMPILER_IMPORT_COMMON_FROZEN_STEPS_H_

#include <optional>
#include <string>

#include "compiler/ir/graph.h"

namespace rnnvm::compiler {

// Describes a loop whose number of steps may have come from the size, if any.
std::optional<std::string> FindFrozenSteps(const ir::Graph& graph,
                                           const ir::ChangedSize& size);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_FROZEN_STEPS_H_
