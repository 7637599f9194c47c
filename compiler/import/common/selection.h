// Selection by a mask, whose result has a size that depends on data.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_SELECTION_H_
#define RNNVM_COMPILER_IMPORT_COMMON_SELECTION_H_

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// The i64 positions of the nonzero elements of a vector, in order.
Value TruePositions(Builder& b, Value mask);
// i64 [count, rank]: the indices of the nonzero elements, in row-major order.
Value NonZero(Builder& b, Value x);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_SELECTION_H_
