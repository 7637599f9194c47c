// Whether two kernels may run at once.

#ifndef RNNVM_KERNELS_CUDA_OVERLAP_H_
#define RNNVM_KERNELS_CUDA_OVERLAP_H_

#include "kernels/reference/tensor.h"

namespace rnnvm::kernels::cuda {

// False only if no byte is in both. Windows of one shape that interleave, as
// the two directions of a layer do in its output, are told apart.
bool MayOverlap(const Tensor& a, const Tensor& b);

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_OVERLAP_H_
