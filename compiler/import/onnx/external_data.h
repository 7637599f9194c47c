// Reads weights that a model keeps in a file beside it.

#ifndef RNNVM_COMPILER_IMPORT_ONNX_EXTERNAL_DATA_H_
#define RNNVM_COMPILER_IMPORT_ONNX_EXTERNAL_DATA_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/import/common/file.h"

namespace rnnvm::compiler::onnx {

// `entries` are a tensor's external_data. The file must be a regular one within
// the model's folder, so that a model cannot copy others into its program.
absl::StatusOr<File> ReadExternalData(
    const std::string& model_path, std::map<std::string, std::string> entries,
    int64_t size);

}  // namespace rnnvm::compiler::onnx

#endif  // RNNVM_COMPILER_IMPORT_ONNX_EXTERNAL_DATA_H_
