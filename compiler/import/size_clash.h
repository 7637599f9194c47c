// Advice for an --input flag that frees a size which other inputs still have.

#ifndef RNNVM_COMPILER_IMPORT_SIZE_CLASH_H_
#define RNNVM_COMPILER_IMPORT_SIZE_CLASH_H_

#include <functional>
#include <optional>
#include <string>

#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace rnnvm::compiler {

// Names the inputs of `graph` that must change along with its changed sizes,
// and the flags for them. Empty unless `imports` accepts those flags.
std::optional<std::string> ExplainSizeClash(
    const ir::Graph& graph, Options options,
    const std::function<bool(const Options&)>& imports);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_SIZE_CLASH_H_
