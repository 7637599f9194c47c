// Runs the stages of --stream, which plan.h explains.

#include <optional>

#include "compiler/passes/passes.h"
#include "compiler/passes/stream/find_time.h"
#include "compiler/passes/stream/plan.h"

namespace rnnvm::passes {

absl::Status Stream(ir::Graph& graph, const compiler::Options& options) {
  const std::optional<stream::Time> time =
      stream::FindTime(graph, options.trust_input);
  if (!time) {
    return absl::InvalidArgumentError(
        "--stream needs the sequence's length to be a dynamic size of an "
        "input. Name it with --input, as in --input 1,T,40. A size called B or "
        "batch is never the length. If no recurrence or convolution runs along "
        "the length, add --trust-input.");
  }
  absl::Status status =
      stream::ClassifyInputs(graph, time->length, options.trust_input);
  graph.delay = options.delay;
  stream::Plan plan(graph, time->length);
  plan.is_ragged = options.ragged;
  for (const auto stage : {stream::CountInHops, stream::FindTimings,
                           stream::Schedule, stream::Rewrite}) {
    if (status.ok()) stage(plan);
    status.Update(plan.b.status());
  }
  if (status.ok() && time->is_guess && !options.trust_input &&
      graph.states.empty())
    status = stream::RefuseBatchAsTime(graph, time->length);
  if (status.ok()) RemoveDeadCode(graph);
  return status;
}

}  // namespace rnnvm::passes
