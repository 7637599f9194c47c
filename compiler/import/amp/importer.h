// Reads the JSON models of guitar amplifiers and pedals.

#ifndef RNNVM_COMPILER_IMPORT_AMP_IMPORTER_H_
#define RNNVM_COMPILER_IMPORT_AMP_IMPORTER_H_

#include <vector>

#include "absl/status/status.h"
#include "compiler/import/common/importer.h"

namespace rnnvm::compiler::amp {

// Takes any JSON object, so that it can say what is wrong with the others.
bool IsJsonObject(const ModelFile& file);
absl::Status ImportModel(const ModelFile& file, const Options& options,
                         ir::Graph& graph);
const std::vector<OperatorFamily>& Families();

}  // namespace rnnvm::compiler::amp

#endif  // RNNVM_COMPILER_IMPORT_AMP_IMPORTER_H_
