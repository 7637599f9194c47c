// Linear layers and einsum, lowered to GEMMs.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_PRODUCTS_H_
#define RNNVM_COMPILER_IMPORT_COMMON_PRODUCTS_H_

#include <string>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// x times the transpose of `weights`, plus `bias` unless that is null.
Value Linear(Builder& b, Value x, Value weights, Value bias);
// NumPy's einsum, with ellipses, diagonals and an implicit output.
Value Einsum(Builder& b, const std::string& equation, const Values& operands);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_PRODUCTS_H_
