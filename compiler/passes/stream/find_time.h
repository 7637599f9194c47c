// Tells which of the inputs' sizes is the sequence's length, and what the
// others are.

#ifndef RNNVM_COMPILER_PASSES_STREAM_FIND_TIME_H_
#define RNNVM_COMPILER_PASSES_STREAM_FIND_TIME_H_

#include <optional>

#include "absl/status/status.h"
#include "compiler/passes/passes.h"

namespace rnnvm::passes::stream {

struct Time {
  Expr length;
  bool is_guess = false;
};

// The input size that recurrences and loops run over, or else windows slide
// along, or else, as a guess, the only dynamic one. If they all run along other
// sizes, that guess takes `trust_input`.
std::optional<Time> FindTime(const ir::Graph& graph, bool trust_input);

// An input either has the time axis or is whole in each call. Refuses one that
// may come in pieces along another size.
absl::Status ClassifyInputs(const ir::Graph& graph, const Expr& time,
                            bool trust_input);

// For a guess that made no state. It may have taken the batch for time, and the
// true sequence would then restart with each piece.
absl::Status RefuseBatchAsTime(const ir::Graph& graph, const Expr& time);

}  // namespace rnnvm::passes::stream

#endif  // RNNVM_COMPILER_PASSES_STREAM_FIND_TIME_H_
