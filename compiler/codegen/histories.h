// Finds the states that can slide along a buffer instead of being copied.

#ifndef RNNVM_COMPILER_CODEGEN_HISTORIES_H_
#define RNNVM_COMPILER_CODEGEN_HISTORIES_H_

#include <optional>

#include "compiler/codegen/strided_view.h"

namespace rnnvm::codegen {

// A state that is the last frames of itself and the new frames, joined. With
// time outermost in memory, the new frames are written right after it, and the
// next state is then already in place.
struct History {
  const Node* joining = nullptr;  // The concatenation.
  Order order;                    // Time first.
  // The order of the axes that the file declares. Only a state that the
  // compiler made may have another than the model's.
  Order declared;
  Tensor initial;  // What repeats to fill it.
};

// `order` is the layout that the state's readers prefer.
std::optional<History> AsHistory(const ir::State& state, const Node& joining,
                                 Order order);

// The concatenation that the next state is a view of, if it starts with the
// current one.
const Node* JoiningOf(const ir::State& state);

}  // namespace rnnvm::codegen

#endif  // RNNVM_COMPILER_CODEGEN_HISTORIES_H_
