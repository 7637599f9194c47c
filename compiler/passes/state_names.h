// Names state after the part of the model that keeps it.

#ifndef RNNVM_COMPILER_PASSES_STATE_NAMES_H_
#define RNNVM_COMPILER_PASSES_STATE_NAMES_H_

#include <string>
#include <string_view>

#include "compiler/ir/graph.h"

namespace rnnvm::passes {

// The module, layer or ONNX node that a source names. It is empty at the top of
// a PyTorch model, which each exporter describes in its own way.
std::string OwnerOf(std::string_view source);

// Such as "rnn.h", for the role "h" and a node whose source is in module rnn.
// `kind` stands in if the source names no module.
std::string StateName(std::string_view source, std::string_view role,
                      std::string_view kind = "");

// Adds _1, _2 and so on to the names that repeat, as in stacked layers.
void NumberRepeatedStates(ir::Graph& graph);

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_STATE_NAMES_H_
