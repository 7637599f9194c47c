#include "compiler/import/import.h"

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "compiler/import/archive.h"
#include "compiler/import/common/file.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/common/zip_archive.h"
#include "compiler/import/format.h"
#include "compiler/import/onnx/importer.h"

namespace rnnvm::compiler {

absl::Status Import(File model, const Options& options, ir::Graph& graph) {
  auto& [path, bytes] = model;
  if (const auto explanation = ExplainForeignFile(bytes))
    return Invalid("'", path, "': ", *explanation);
  if (ZipArchive::HasSignature(bytes))
    return torch::ImportArchive(std::move(bytes), options, graph);
  return onnx::ImportModel(path, bytes, options, graph);
}

}  // namespace rnnvm::compiler
