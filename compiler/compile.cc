#include "compiler/compile.h"

#include <utility>

#include "compiler/codegen/codegen.h"
#include "compiler/passes/passes.h"

namespace rnnvm::compiler {

absl::StatusOr<Compiled> CompileGraph(ir::Graph& graph,
                                      const Options& options) {
  absl::Status status = passes::ConnectState(graph, options.states);
  if (status.ok()) status = passes::Optimize(graph, options);
  if (status.ok() && options.stream)
    status = passes::Stream(graph, options.trust_input);
  if (status.ok()) passes::SeparateRows(graph);
  if (status.ok()) status = passes::CompactWeights(graph, options.weights);
  if (!status.ok()) return status;
  Compiled compiled;
  if (options.dump_ir) compiled.ir = ToText(graph);
  absl::StatusOr<std::string> program = codegen::Generate(graph, options);
  if (!program.ok()) return program.status();
  compiled.program = *std::move(program);
  compiled.warnings = graph.warnings;
  compiled.data_files = graph.data_files;
  return compiled;
}

}  // namespace rnnvm::compiler
