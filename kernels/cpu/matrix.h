// Runs a GEMM whose right-hand matrix is packed into panels or left to
// OpenBLAS.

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
  // `packed` is what Pack wrote, or null if that is still to come.
  static Matrix Of(const MatrixSource& source, const PackedLayout& layout,
                   const std::byte* packed) {
    const Panels panels = layout.PanelsAt(source, packed);
    return {.routines = layout.routines,
            .encoding = layout.encoding,
            .panels = panels,
            .stride = RoundUp(panels.columns, layout.routines->lanes)};
  }

  const float* floats() const {
    return reinterpret_cast<const float*>(panels.data);
  }
  // Work on it may be divided at multiples of this many columns.
  int64_t PanelWidth() const {
    return routines->lanes * routines->panel_vectors;
  }
  int64_t ScratchBytes(int64_t rows) const;

  const Routines* routines = nullptr;
  Encoding encoding = Encoding::kF32;
  Panels panels;
  // With Encoding::kRows, which OpenBLAS multiplies:
  blas::GemmFunction sgemm = nullptr;
  int64_t stride = 0;
  bool transposed = false;  // The stride is that of the columns.
};

inline double FlopsOf(const Gemm& gemm) {
  return 2 * static_cast<double>(gemm.rows) *
         static_cast<double>(gemm.depth *
                             (gemm.columns.last - gemm.columns.first));
}

// Computes the GEMM and then the activation. Only f32 and f16 panels support
// taps, or an `a_depth_stride` other than 1.
void Multiply(const Matrix& b, const Gemm& gemm, const Activation& activation,
              std::byte* scratch, Interrupt* interrupt = nullptr);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_MATRIX_H_
