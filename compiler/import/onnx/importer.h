// Reads an ONNX model into the IR.

#ifndef RNNVM_COMPILER_IMPORT_ONNX_IMPORTER_H_
#define RNNVM_COMPILER_IMPORT_ONNX_IMPORTER_H_

#include <string>

#include "absl/status/status.h"
#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace rnnvm::compiler::onnx {

// `bytes` are the contents of `path`.
absl::Status ImportModel(const std::string& path, const std::string& bytes,
                         const Options& options, ir::Graph& graph);

}  // namespace rnnvm::compiler::onnx

#endif  // RNNVM_COMPILER_IMPORT_ONNX_IMPORTER_H_
