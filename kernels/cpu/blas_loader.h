// Loads the OpenBLAS plug-in.

#ifndef RNNVM_KERNELS_CPU_BLAS_LOADER_H_
#define RNNVM_KERNELS_CPU_BLAS_LOADER_H_

#include <string>

#include "kernels/blas/blas.h"

namespace rnnvm::kernels::cpu {

bool BuiltWithBlas();

// Null, with the cause in `problem`, on failure. After a success it takes no
// lock.
blas::GemmFunction LoadBlas(std::string& problem);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_BLAS_LOADER_H_
