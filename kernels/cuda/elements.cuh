// Addresses, loads and stores in device code.

#ifndef RNNVM_KERNELS_CUDA_ELEMENTS_CUH_
#define RNNVM_KERNELS_CUDA_ELEMENTS_CUH_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/grid.cuh"
#include "kernels/reference/half.h"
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

template <typename T = float>
__device__ T& Element(const Tensor& tensor, int64_t offset) {
  return static_cast<T*>(tensor.data)[offset];
}

// The element at a full index.
template <typename T = float, typename... Indices>
__device__ T& At(const Tensor& tensor, Indices... indices) {
  int axis = 0;
  int64_t offset = 0;
  ((offset += indices * tensor.strides[axis++]), ...);
  return Element<T>(tensor, offset);
}

// The elements along the last axis.
template <typename T>
class Row {
 public:
  __device__ Row(const Tensor& tensor, int64_t row)
      : data_(&Element<T>(tensor, OffsetOf(tensor, row, 0, tensor.rank - 1))),
        stride_(tensor.strides[tensor.rank - 1]),
        size_(tensor.sizes[tensor.rank - 1]) {}

  __device__ int64_t size() const { return size_; }
  __device__ T& operator[](int64_t i) const { return data_[i * stride_]; }

 private:
  T* data_;
  int64_t stride_;
  int64_t size_;
};

// Between tensors of one type.
__device__ inline void CopyElement(const Tensor& out, int64_t to,
                                   const Tensor& in, int64_t from) {
  switch (out.dtype) {
    case DType::kF64:
    case DType::kI64:
      Element<uint64_t>(out, to) = Element<uint64_t>(in, from);
      break;
    case DType::kF32:
    case DType::kI32:
      Element<uint32_t>(out, to) = Element<uint32_t>(in, from);
      break;
    case DType::kF16:
      Element<uint16_t>(out, to) = Element<uint16_t>(in, from);
      break;
    default:
      Element<uint8_t>(out, to) = Element<uint8_t>(in, from);
  }
}

// The conversions of a map: see Domain.
template <typename To, typename From>
__device__ To Cast(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (std::isnan(value)) return 0;
    if (value >= 0x1p63) return static_cast<To>(INT64_MAX);
    return static_cast<To>(value <= -0x1p63 ? INT64_MIN
                                            : static_cast<int64_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <typename T>
__device__ T Load(const Tensor& tensor, int64_t offset) {
  switch (tensor.dtype) {
    case DType::kF32:
      return Cast<T>(Element<float>(tensor, offset));
    case DType::kF16:
      return Cast<T>(HalfToFloat(Element<uint16_t>(tensor, offset)));
    case DType::kF64:
      return Cast<T>(Element<double>(tensor, offset));
    case DType::kI64:
      return Cast<T>(Element<int64_t>(tensor, offset));
    case DType::kI32:
      return Cast<T>(Element<int32_t>(tensor, offset));
    case DType::kU8:
      return Cast<T>(Element<uint8_t>(tensor, offset));
    case DType::kI8:
      return Cast<T>(Element<int8_t>(tensor, offset));
    default:
      return Element<uint8_t>(tensor, offset) != 0 ? 1 : 0;
  }
}

template <typename T>
__device__ void Store(const Tensor& tensor, int64_t offset, T value) {
  switch (tensor.dtype) {
    case DType::kF32:
      Element<float>(tensor, offset) = Cast<float>(value);
      break;
    case DType::kF16:
      Element<uint16_t>(tensor, offset) = FloatToHalf(Cast<float>(value));
      break;
    case DType::kF64:
      Element<double>(tensor, offset) = Cast<double>(value);
      break;
    case DType::kI64:
      Element<int64_t>(tensor, offset) = Cast<int64_t>(value);
      break;
    case DType::kI32:
      Element<uint32_t>(tensor, offset) = Cast<uint32_t>(value);
      break;
    case DType::kBool:
      Element<uint8_t>(tensor, offset) = value != 0 ? 1 : 0;
      break;
    default:
      Element<uint8_t>(tensor, offset) = Cast<uint8_t>(value);
  }
}

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_ELEMENTS_CUH_
