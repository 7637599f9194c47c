// Times OpenBLAS against our own GEMM on this processor.

#ifndef RNNVM_KERNELS_CPU_BLAS_RACE_H_
#define RNNVM_KERNELS_CPU_BLAS_RACE_H_

#include <cstdint>

#include "kernels/cpu/routines.h"

namespace rnnvm::kernels::cpu {

struct GemmShape {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  bool is_prepacked = false;   // Our kernel need not pack the right side.
  bool is_transposed = false;  // Its columns are contiguous, not its rows.
};

// Shapes within a factor of four share one race, which is run once in a
// process. False if OpenBLAS cannot be loaded.
bool BlasIsFaster(const Routines& routines, const GemmShape& shape);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_BLAS_RACE_H_
