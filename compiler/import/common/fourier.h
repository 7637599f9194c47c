// Fourier transforms, windows and overlap-add.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_FOURIER_H_
#define RNNVM_COMPILER_IMPORT_COMMON_FOURIER_H_

#include <cstdint>
#include <vector>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

struct ComplexValue {
  Value real;
  Value imaginary;  // Null for real numbers.
};

struct FourierOptions {
  bool inverse = false;
  // The spectrum has only the first length / 2 + 1 bins. The inverse is real.
  bool one_sided = false;
  double exponent = 0;  // The result is divided by pow(length, exponent).
  Value window;         // Multiplies the signal, unless it is null.
};

// Transforms along `axis`, after cutting the input or padding it with zeros to
// fit a signal of `length`.
ComplexValue Fourier(Builder& b, ComplexValue x, int axis, const Expr& length,
                     const FourierOptions& options);

// The f64 sum of coefficients[k] * cos(2 pi k i / period), for i below `size`.
Value CosineWindow(Builder& b, const Expr& size, const Expr& period,
                   const std::vector<double>& coefficients);

// Sums frames[..., F, N], each `hop` after the last, to [..., (F - 1) hop + N].
Value OverlapAdd(Builder& b, Value frames, int64_t hop);
// OverlapAdd of [rows, count, N] copies of one frame[N].
Value OverlapCopies(Builder& b, Value frame, const Expr& rows,
                    const Expr& count, int64_t hop);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_FOURIER_H_
