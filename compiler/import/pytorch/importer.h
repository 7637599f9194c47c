// Reads PyTorch's archives into the IR.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_IMPORTER_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_IMPORTER_H_

#include <vector>

#include "compiler/import/common/importer.h"

namespace rnnvm::compiler::torch {

// Also true for a torch.save checkpoint, which ImportArchive() refuses.
bool IsArchive(const ModelFile& file);
bool IsTorchScript(const ModelFile& file);
absl::Status ImportArchive(const ModelFile& file, const Options& options,
                           ir::Graph& graph);
const std::vector<OperatorFamily>& Families();

// The two formats: .pt2, and TorchScript that is traced, scripted or frozen.
absl::Status ImportExportedProgram(const ZipArchive& archive,
                                   const Options& options, ir::Graph& graph);
absl::Status ImportTorchScript(const ZipArchive& archive,
                               const Options& options, ir::Graph& graph);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_IMPORTER_H_
