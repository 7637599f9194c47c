// Reads the .h5 and .keras files of Keras 2 and 3.

#ifndef RNNVM_COMPILER_IMPORT_KERAS_IMPORTER_H_
#define RNNVM_COMPILER_IMPORT_KERAS_IMPORTER_H_

#include <vector>

#include "absl/status/status.h"
#include "compiler/import/common/importer.h"

namespace rnnvm::compiler::keras {

bool IsKerasFile(const ModelFile& file);
absl::Status ImportModel(const ModelFile& file, const Options& options,
                         ir::Graph& graph);
const std::vector<OperatorFamily>& Families();

}  // namespace rnnvm::compiler::keras

#endif  // RNNVM_COMPILER_IMPORT_KERAS_IMPORTER_H_
