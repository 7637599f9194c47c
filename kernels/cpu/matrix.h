// The right-hand side of a product, in whichever form it is multiplied.

#ifndef RNNVM_KERNELS_CPU_MATRIX_H_
#define RNNVM_KERNELS_CPU_MATRIX_H_

#include <cstddef>
#include <cstdint>

#include "kernels/blas/blas.h"
#include "kernels/cpu/interrupt.h"
#include "kernels/cpu/packing.h"
#include "kernels/cpu/routines.h"

namespace rnnvm::kernels::cpu {

struct Matrix {
  // Work on it may be divided at multiples of this many columns.
  int64_t PanelWidth() const {
    return routines->lanes * routines->panel_vectors;
  }
  size_t ScratchBytes(int64_t rows) const;

  const Routines* routines = nullptr;
  Encoding encoding = Encoding::kF32;
  Panels panels;
  // With Encoding::kRows, which OpenBLAS multiplies:
  blas::GemmFunction gemm = nullptr;
  int64_t stride = 0;
  bool transposed = false;  // The stride is that of the columns.
};

inline double FlopsOf(const Product& product) {
  return 2 * static_cast<double>(product.rows) *
         static_cast<double>(product.depth *
                             (product.columns.last - product.columns.first));
}

// Computes the product and then the activation. Only f32 and f16 panels take
// taps, or an `a_step` other than 1.
void Multiply(const Matrix& b, const Product& product,
              const Activation& activation, std::byte* scratch,
              Interrupt* interrupt = nullptr);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_MATRIX_H_
