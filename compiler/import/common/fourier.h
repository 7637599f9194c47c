// Lowers a Fourier transform to a GEMM with a constant DFT matrix. A complex
// tensor has a last axis of 2: the real and the imaginary part.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_FOURIER_H_
#define RNNVM_COMPILER_IMPORT_COMMON_FOURIER_H_

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// Transforms x[..., N, 1 or 2] to [..., bins, 2], after cutting it or padding
// it with zeros to `length`.
Value Dft(Builder& b, Value x, const Expr& length, bool one_sided,
          bool inverse);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_FOURIER_H_
