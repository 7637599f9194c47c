// Apart from compile.cc, so that a user of CompileGraph links no importer.

#include "compiler/compile.h"
#include "compiler/import/import.h"

namespace rnnvm::compiler {

absl::StatusOr<Compiled> CompileFile(const std::string& path,
                                     const Options& options) {
  ir::Graph graph;
  const absl::Status status = Import(path, options, graph);
  if (!status.ok()) return status;
  return CompileGraph(graph, options);
}

}  // namespace rnnvm::compiler
