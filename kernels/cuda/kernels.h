// The primitives on a GPU. operands.h defines each one. They only queue work,
// on tensors in device memory, and report faults through the launcher.

#ifndef RNNVM_KERNELS_CUDA_KERNELS_H_
#define RNNVM_KERNELS_CUDA_KERNELS_H_

#include <cstdint>

#include "kernels/cuda/launcher.h"
#include "schema/operands.h"

namespace rnnvm::kernels::cuda {

// The opcodes that have a CUDA kernel, of the same name.
// clang-format off
#define RNNVM_CUDA_KERNELS(X)                                                  \
  X(Copy) X(Map) X(MatMul) X(Conv) X(ConvTranspose) X(Pool) X(Reduce) X(TopK)  \
  X(CumulativeSum) X(Softmax) X(Normalize) X(Gather) X(GatherElements)         \
  X(Scatter) X(ScatterElements) X(Iota) X(CheckRange) X(RnnCell) X(LstmCell)   \
  X(GruReset) X(GruCell) X(Advance) X(Recurrence) X(Fft)
// clang-format on

#define X(name) void name(const Call& call, Launcher& launcher);
RNNVM_CUDA_KERNELS(X)
#undef X

// f32 out = in, times the scale of its column if `scales` is present.
void Convert(const Tensor& out, const Tensor& in, const Tensor& scales,
             Launcher& launcher);

void WriteScalar(int64_t* address, int64_t value, Launcher& launcher);

// The right-hand matrix of a GEMM as cuBLAS can read it, which may be a copy.
Tensor Multiplicand(const Tensor& b, const Tensor& scales, Launcher& launcher);

// out[..., M, N] = a[..., M, K] b[..., K, N], for a `b` from Multiplicand and
// an `out` from Launcher::Scratch. A `b` of rank 2 serves every leading index.
void Multiply(const Tensor& out, const Tensor& a, const Tensor& b,
              Launcher& launcher);

// Whether Recurrence, which takes no empty operand, uses the persistent kernel.
bool RunsPersistently(const Call& call, Launcher& launcher);

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_KERNELS_H_
