// The interface of the OpenBLAS plug-in.

#ifndef RNNVM_KERNELS_BLAS_BLAS_H_
#define RNNVM_KERNELS_BLAS_BLAS_H_

#include <cstdint>

namespace rnnvm::kernels::blas {

// out[rows, columns] = a[rows, depth] b[depth, columns], plus what `out` held
// if `accumulate`. Each stride is at least the length of a row.
struct Gemm {
  int32_t rows;
  int32_t columns;
  int32_t depth;
  const float* a;
  int32_t a_stride;
  const float* b;
  int32_t b_stride;
  bool b_transposed;  // Its columns are contiguous, and not its rows.
  float* out;
  int32_t out_stride;
  bool accumulate;
};

using GemmFunction = void (*)(const Gemm* gemm);

// Allocates OpenBLAS's first buffer, and must succeed before any GEMM. One
// thread at a time may call it.
using StartFunction = bool (*)();

// A suffix changes with its function's meaning or the structure above.
inline constexpr const char* kStartSymbol = "rnnvm_blas_start_v1";
inline constexpr const char* kGemmSymbol = "rnnvm_blas_gemm_v1";

}  // namespace rnnvm::kernels::blas

#endif  // RNNVM_KERNELS_BLAS_BLAS_H_
