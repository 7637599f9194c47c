// The primitives on a GPU. primitives.h defines each one. They only queue work,
// on tensors in device memory, and report faults through the launcher.

#ifndef RNNVM_KERNELS_CUDA_KERNELS_H_
#define RNNVM_KERNELS_CUDA_KERNELS_H_

#include <cstdint>

#include "kernels/cuda/launcher.h"
#include "kernels/reference/primitives.h"

namespace rnnvm::kernels::cuda {

void Copy(const Call& call, Launcher& launcher);
void Map(const Call& call, Launcher& launcher);
void MatMul(const Call& call, Launcher& launcher);
void Conv(const Call& call, Launcher& launcher);
void ConvTranspose(const Call& call, Launcher& launcher);
void Pool(const Call& call, Launcher& launcher);
void Reduce(const Call& call, Launcher& launcher);
void TopK(const Call& call, Launcher& launcher);
void CumulativeSum(const Call& call, Launcher& launcher);
void Softmax(const Call& call, Launcher& launcher);
void Normalize(const Call& call, Launcher& launcher);
void Gather(const Call& call, Launcher& launcher);
void GatherElements(const Call& call, Launcher& launcher);
void Scatter(const Call& call, Launcher& launcher);
void ScatterElements(const Call& call, Launcher& launcher);
void Iota(const Call& call, Launcher& launcher);
void CheckRange(const Call& call, Launcher& launcher);
void RnnCell(const Call& call, Launcher& launcher);
void LstmCell(const Call& call, Launcher& launcher);
void GruReset(const Call& call, Launcher& launcher);
void GruCell(const Call& call, Launcher& launcher);
void Advance(const Call& call, Launcher& launcher);
void Recurrence(const Call& call, Launcher& launcher);

// f32 out = in, times the scale of its column if `scales` is present.
void Convert(const Tensor& out, const Tensor& in, const Tensor& scales,
             Launcher& launcher);

void WriteScalar(int64_t* address, int64_t value, Launcher& launcher);

// The right side of a product as cuBLAS can read it, which may be a copy.
Tensor Multiplicand(const Tensor& b, const Tensor& scales, Launcher& launcher);

// out[..., M, N] = a[..., M, K] b[..., K, N], for a `b` from Multiplicand and
// an `out` from Launcher::Scratch. A `b` of rank 2 serves every leading index.
void Multiply(const Tensor& out, const Tensor& a, const Tensor& b,
              Launcher& launcher);

// Recurrence takes no empty operand.
// Whether Recurrence would use the persistent kernel.
bool RunsPersistently(const Call& call, Launcher& launcher);

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_KERNELS_H_
