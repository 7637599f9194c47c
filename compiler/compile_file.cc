// Apart from compile.cc, so that a user of CompileGraph links no importer.

#include <utility>

#include "compiler/compile.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/import.h"

namespace rnnvm::compiler {

absl::StatusOr<Compiled> CompileFile(const std::string& path,
                                     const Options& options) {
  RNNVM_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path));
  return CompileModel({path, std::move(bytes)}, options);
}

absl::StatusOr<Compiled> CompileModel(File model, const Options& options,
                                      std::function<void()> poll_interrupt) {
  ir::Graph graph;
  graph.poll_interrupt = std::move(poll_interrupt);
  RNNVM_RETURN_IF_ERROR(Import(std::move(model), options, graph));
  return CompileGraph(graph, options);
}

}  // namespace rnnvm::compiler
