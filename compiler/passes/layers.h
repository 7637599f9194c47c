// The layers of a program: the nodes that have weights, by their names in the
// model.

#ifndef RNNVM_COMPILER_PASSES_LAYERS_H_
#define RNNVM_COMPILER_PASSES_LAYERS_H_

#include <string_view>

#include "compiler/ir/graph.h"

namespace rnnvm::passes {

// Sets Node::layer to a title such as "enc layer 1 backward, LSTM 128→64".
void NameLayers(ir::Graph& graph);

// The part of a title before the kind.
inline std::string_view LayerName(std::string_view title) {
  return title.substr(0, title.rfind(", "));
}

// Whether the pattern is the title, or matches its name or the part of that
// before a dot or a space. `*` stands for any text, and `?` for any byte.
bool CoversLayer(std::string_view pattern, std::string_view title);

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_LAYERS_H_
