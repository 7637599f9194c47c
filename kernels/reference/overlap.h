// Whether two kernels may run at once.

#ifndef RNNVM_KERNELS_REFERENCE_OVERLAP_H_
#define RNNVM_KERNELS_REFERENCE_OVERLAP_H_

#include <cstdint>

#include "schema/call.h"

namespace rnnvm::kernels {

// False only if no byte is in both. Windows of one shape that interleave, as
// the two directions of a layer do in its output, are told apart.
bool MayOverlap(const Tensor& a, const Tensor& b);

// Likewise before they have addresses: `b` starts `distance` bytes after `a`.
bool MayOverlap(const Tensor& a, const Tensor& b, int64_t distance);

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_OVERLAP_H_
