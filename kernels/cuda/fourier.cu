// The Fourier transform, with a thread for each output.

#include <cstdint>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/reference/fourier.h"

namespace rnnvm::kernels::cuda {
namespace {

struct FourierSum : FftOperands {
  using FftOperands::FftOperands;

  __device__ void operator()(int64_t i) const {
    const int64_t length = out.sizes[out.rank - 1];
    const int64_t parts = out.sizes[out.rank - 2];
    const int64_t first = OffsetOf(in, i / (length * parts), 0, in.rank - 2);
    ElementAt(out, OffsetOf(out, i)) =
        Result(first, i / length % parts, i % length);
  }
};

}  // namespace

void Fft(const Call& call, Launcher& launcher) {
  ForEach(launcher, call.tensors[fft::kOut].Count(), FourierSum(call));
}

}  // namespace rnnvm::kernels::cuda
