// Reads and writes one element of any type, with the conversions of a map.

#ifndef RNNVM_KERNELS_REFERENCE_ELEMENT_H_
#define RNNVM_KERNELS_REFERENCE_ELEMENT_H_

#include <cstddef>
#include <cstdint>

#include "schema/call.h"

namespace rnnvm::kernels {

// Truncates and saturates. NaN gives 0.
int64_t ToInteger(double value);

double LoadFloat(const void* address, DType dtype);
int64_t LoadInteger(const void* address, DType dtype);
void StoreFloat(void* address, DType dtype, double value);
void StoreInteger(void* address, DType dtype, int64_t value);

// The address of the element `offset` elements after the first.
inline std::byte* AddressAt(const Tensor& tensor, int64_t offset) {
  return static_cast<std::byte*>(tensor.data) + offset * SizeOf(tensor.dtype);
}

template <typename T>
T& ElementAt(const Tensor& tensor, int64_t offset) {
  return static_cast<T*>(tensor.data)[offset];
}

// The element at a full index.
template <typename T = float, typename... Indices>
T& At(const Tensor& tensor, Indices... indices) {
  int axis = 0;
  int64_t offset = 0;
  ((offset += indices * tensor.strides[axis++]), ...);
  return ElementAt<T>(tensor, offset);
}

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_ELEMENT_H_
