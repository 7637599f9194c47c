// Recurrent weights in Keras's layout, which RTNeural's files share.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_KERAS_CELL_H_
#define RNNVM_COMPILER_IMPORT_COMMON_KERAS_CELL_H_

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// The layer, without its input, of kernel[I, G H] and recurrent[H, G H]. The
// bias is null, [G H], or [2, G H] with the input's and then the state's.
ir::RecurrentLayer KerasCell(Builder& b, cell::Kind kind, Value kernel,
                             Value recurrent, Value bias);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_KERAS_CELL_H_
