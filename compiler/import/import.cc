#include "compiler/import/import.h"

#include <string>

#include "absl/status/status.h"
#include "compiler/import/common/file.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/format.h"
#include "compiler/import/onnx/importer.h"

namespace rnnvm::compiler {

absl::Status Import(const std::string& path, const Options& options,
                    ir::Graph& graph) {
  RNNVM_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path));
  if (const auto explanation = ExplainForeignFile(bytes))
    return Invalid("'", path, "': ", *explanation);
  return onnx::ImportModel(path, bytes, options, graph);
}

}  // namespace rnnvm::compiler
