// Finds and copies the elements of strided tensors in device code.

#ifndef RNNVM_KERNELS_CUDA_ELEMENTS_CUH_
#define RNNVM_KERNELS_CUDA_ELEMENTS_CUH_

#include <cstdint>

#include "kernels/cuda/grid.cuh"
#include "kernels/reference/element.h"
#include "kernels/reference/odometer.h"
#include "schema/call.h"

namespace rnnvm::kernels::cuda {

// The number of indices that the axes [first, last) have.
constexpr int64_t CountOf(const Tensor& tensor, int first, int last) {
  int64_t count = 1;
  for (int axis = first; axis < last; ++axis) count *= tensor.sizes[axis];
  return count;
}

// The rows along the last axis. An empty tensor has none.
inline int64_t RowsOf(const Tensor& tensor) {
  return tensor.Count() == 0 ? 0 : CountOf(tensor, 0, tensor.rank - 1);
}

// The offset of the row-major index `flat` over the axes [first, last).
__device__ inline int64_t OffsetOf(const Tensor& tensor, int64_t flat,
                                   int first, int last) {
  int64_t offset = 0;
  for (int axis = last - 1; axis > first; --axis) {
    const int64_t rest = flat / tensor.sizes[axis];
    offset += (flat - rest * tensor.sizes[axis]) * tensor.strides[axis];
    flat = rest;
  }
  return first < last ? offset + flat * tensor.strides[first] : 0;
}

__device__ inline int64_t OffsetOf(const Tensor& tensor, int64_t flat) {
  return OffsetOf(tensor, flat, 0, tensor.rank);
}

template <typename T>
__device__ Row<T> RowAt(const Tensor& tensor, int64_t row) {
  return {tensor, OffsetOf(tensor, row, 0, tensor.rank - 1)};
}

// Between tensors of one type.
__device__ inline void CopyElement(const Tensor& out, int64_t to,
                                   const Tensor& in, int64_t from) {
  WithElementType(out.dtype, [&](auto zero) {
    using T = decltype(zero);
    ElementAt<T>(out, to) = ElementAt<T>(in, from);
  });
}

// Element `flat`, in row-major order, converted to T.
template <typename T>
__device__ T Load(const Tensor& tensor, int64_t flat) {
  return LoadAs<T>(AddressAt(tensor, OffsetOf(tensor, flat)), tensor.dtype);
}

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_ELEMENTS_CUH_
