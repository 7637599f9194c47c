// Sorts a graph's nodes topologically, since real files are not always sorted.

#ifndef RNNVM_COMPILER_IMPORT_ONNX_SCHEDULE_H_
#define RNNVM_COMPILER_IMPORT_ONNX_SCHEDULE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/onnx/model.h"

namespace rnnvm::compiler::onnx {

// The nodes that the outputs depend on, each after those that it reads from,
// and otherwise in the file's order.
absl::StatusOr<std::vector<const Node*>> Schedule(const Graph& graph);

}  // namespace rnnvm::compiler::onnx

#endif  // RNNVM_COMPILER_IMPORT_ONNX_SCHEDULE_H_
