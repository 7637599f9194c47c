// Reads a model file of any supported format into the IR.

#ifndef RNNVM_COMPILER_IMPORT_IMPORT_H_
#define RNNVM_COMPILER_IMPORT_IMPORT_H_

#include "absl/status/status.h"
#include "compiler/import/common/file.h"
#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace rnnvm::compiler {

// Fills the empty `graph`. Applies `options.inputs` and `options.binds`.
absl::Status Import(File model, const Options& options, ir::Graph& graph);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_IMPORT_H_
