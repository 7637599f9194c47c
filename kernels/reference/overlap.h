// Tests whether two strided tensors share memory, to let kernels run at once.

#ifndef RNNVM_KERNELS_REFERENCE_OVERLAP_H_
#define RNNVM_KERNELS_REFERENCE_OVERLAP_H_

#include <cstdint>

#include "schema/call.h"

namespace rnnvm::kernels {

// False only if no byte is in both, when `b` starts `distance` bytes after `a`.
// Views of one shape that interleave, as the two directions of a layer do in
// its output, are told apart.
bool MayOverlap(const Tensor& a, const Tensor& b, int64_t distance);

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_OVERLAP_H_
