// Loads the library that holds OpenBLAS.

#ifndef RNNVM_KERNELS_CPU_BLAS_LOADER_H_
#define RNNVM_KERNELS_CPU_BLAS_LOADER_H_

#include "kernels/blas/blas.h"

namespace rnnvm::kernels::cpu {

struct Blas {
  blas::GemmFunction gemm = nullptr;
  const char* problem = "";  // Why `gemm` is null.
};

bool BuiltWithBlas();

// Only the first call does any work.
const Blas& LoadBlas();

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_BLAS_LOADER_H_
