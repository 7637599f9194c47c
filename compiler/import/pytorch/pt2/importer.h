// Reads a .pt2 archive into the IR.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_PT2_IMPORTER_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_PT2_IMPORTER_H_

#include "absl/status/status.h"
#include "compiler/import/common/zip_archive.h"
#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace rnnvm::compiler::torch {

absl::Status ImportExportedProgram(const ZipArchive& archive,
                                   const Options& options, ir::Graph& graph);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_PT2_IMPORTER_H_
