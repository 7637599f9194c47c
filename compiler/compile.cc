#include "compiler/compile.h"

#include "compiler/codegen/codegen.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/passes/layers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/state_names.h"
#include "schema/format.h"

namespace rnnvm::compiler {

namespace {

absl::Status AddMetadata(ir::Graph& graph,
                         const std::vector<std::string>& pairs) {
  graph.metadata["producer"] = "rnnvm " RNNVM_VERSION;
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos)
      return Invalid("--metadata: '", pair,
                     "' must be KEY=VALUE, as in rate=16000");
    const std::string key = pair.substr(0, equals);
    if (pair.size() > schema::kMaxTextBytes ||
        pair.find('\0') != std::string::npos)
      return Invalid("--metadata: an entry must be text of at most ",
                     schema::kMaxTextBytes, " bytes. Shorten it.");
    if (!graph.metadata.emplace(key, pair.substr(equals + 1)).second)
      return Invalid(
          "--metadata: the key '", key,
          "' is taken. Use each once, and leave 'producer' to the compiler.");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Compiled> CompileGraph(ir::Graph& graph,
                                      const Options& options) {
  if (options.delay < 0 || (options.delay > 0 && !options.stream))
    return Invalid("--delay needs --stream, and must not be negative.");
  if (options.ragged && !options.stream)
    return Invalid("--ragged needs --stream. Add that too.");
  RNNVM_RETURN_IF_ERROR(AddMetadata(graph, options.metadata));
  RNNVM_RETURN_IF_ERROR(passes::ConnectPorts(graph, options));
  RNNVM_RETURN_IF_ERROR(Verify(graph));
  passes::SuggestState(graph);
  RNNVM_RETURN_IF_ERROR(passes::Optimize(graph, options));
  if (options.stream) {
    const size_t declared = graph.states.size();
    RNNVM_RETURN_IF_ERROR(passes::Stream(graph, options));
    for (size_t k = declared; k < graph.states.size(); ++k)
      graph.states[k].is_internal = true;
    RNNVM_RETURN_IF_ERROR(Verify(graph));
  }
  passes::NumberRepeatedStates(graph);
  passes::SeparateRows(graph);
  RNNVM_RETURN_IF_ERROR(passes::FuseLoops(graph, options));
  passes::NameLayers(graph);
  RNNVM_RETURN_IF_ERROR(passes::CompactWeights(graph, options));
  RNNVM_RETURN_IF_ERROR(Verify(graph));
  Compiled compiled;
  if (options.dump_ir) compiled.ir = ToText(graph);
  RNNVM_ASSIGN_OR_RETURN(compiled.program, codegen::Generate(graph, options));
  compiled.warnings = graph.warnings;
  compiled.data_files = graph.data_files;
  return compiled;
}

}  // namespace rnnvm::compiler
