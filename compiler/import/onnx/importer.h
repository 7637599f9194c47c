// Reads an ONNX model into the IR.

#ifndef RNNVM_COMPILER_IMPORT_ONNX_IMPORTER_H_
#define RNNVM_COMPILER_IMPORT_ONNX_IMPORTER_H_

#include <vector>

#include "compiler/import/common/importer.h"

namespace rnnvm::compiler::onnx {

absl::Status ImportModel(const ModelFile& file, const Options& options,
                         ir::Graph& graph);
const std::vector<OperatorFamily>& Families();

}  // namespace rnnvm::compiler::onnx

#endif  // RNNVM_COMPILER_IMPORT_ONNX_IMPORTER_H_
