// Linear layers, einsum and Fourier transforms, lowered to GEMMs.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_PRODUCTS_H_
#define RNNVM_COMPILER_IMPORT_COMMON_PRODUCTS_H_

#include <string>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// x times the transpose of `weights`, plus `bias` unless that is null.
Value Linear(Builder& b, Value x, Value weights, Value bias);
// NumPy's einsum, with ellipses, diagonals and an implicit output.
Value Einsum(Builder& b, const std::string& equation, const Values& operands);

// Transforms x[..., N, 1 or 2] to [..., bins, 2], after cutting it or padding
// it with zeros to `length`. A last axis of 2 has the real and imaginary parts.
Value Dft(Builder& b, Value x, const Expr& length, bool one_sided,
          bool inverse);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_PRODUCTS_H_
