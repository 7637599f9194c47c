// Reads either of PyTorch's archives into the IR.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_ARCHIVE_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_ARCHIVE_H_

#include <string>

#include "absl/status/status.h"
#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace rnnvm::compiler::torch {

// `bytes` are a ZIP file.
absl::Status ImportArchive(std::string bytes, const Options& options,
                           ir::Graph& graph);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_ARCHIVE_H_
