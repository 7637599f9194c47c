// The functions of functions.h on single numbers.

#ifndef RNNVM_KERNELS_REFERENCE_SCALAR_MATH_H_
#define RNNVM_KERNELS_REFERENCE_SCALAR_MATH_H_

#include <cstdint>

#include "kernels/reference/functions.h"

namespace rnnvm::kernels::reference {

// Computes in double and rounds once. Not for Function::kConstant.
float Apply(Function function, float a, float b, float c);

// Not for Function::kConstant, nor where DividesByZero.
int64_t Apply(Function function, int64_t a, int64_t b, int64_t c);

constexpr bool DividesByZero(Function function, int64_t b) {
  return b == 0 && (function == Function::kDiv || function == Function::kMod ||
                    function == Function::kFmod);
}

double Activate(const Activation& activation, double x);

}  // namespace rnnvm::kernels::reference

#endif  // RNNVM_KERNELS_REFERENCE_SCALAR_MATH_H_
