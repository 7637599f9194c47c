// Reads, writes and converts single elements of any type, by the rules in
// schema/functions.h. The reference, CPU and CUDA kernels all inline these.

#ifndef RNNVM_KERNELS_REFERENCE_ELEMENT_H_
#define RNNVM_KERNELS_REFERENCE_ELEMENT_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/reference/half.h"
#include "schema/call.h"

#ifdef __CUDACC__
#define RNNVM_HOST_DEVICE __host__ __device__
#else
#define RNNVM_HOST_DEVICE
#endif

namespace rnnvm::kernels {

// How f16 and bool elements are stored.
enum class HalfBits : uint16_t {};
enum class BoolByte : uint8_t {};

// Calls `visit` with a zero of the C++ type that stores `dtype`.
template <typename Visit>
RNNVM_HOST_DEVICE void WithElementType(DType dtype, const Visit& visit) {
  // clang-format off
  switch (dtype) {
    case DType::kF32: return visit(float{});
    case DType::kF16: return visit(HalfBits{});
    case DType::kF64: return visit(double{});
    case DType::kI64: return visit(int64_t{});
    case DType::kI32: return visit(int32_t{});
    case DType::kU8: return visit(uint8_t{});
    case DType::kBool: return visit(BoolByte{});
    case DType::kI8: return visit(int8_t{});
    case DType::kI16: return visit(int16_t{});
  }
  // clang-format on
}

// Truncates and saturates. NaN gives 0.
constexpr int64_t ToInteger(double value) {
  if (value >= 0x1p63) return INT64_MAX;
  if (value > -0x1p63) return static_cast<int64_t>(value);
  return value < 0 ? INT64_MIN : 0;
}

template <typename To, typename From>
constexpr To Cast(From value) {
  if constexpr (std::is_same_v<From, HalfBits>) {
    return Cast<To>(HalfToFloat(static_cast<uint16_t>(value)));
  } else if constexpr (std::is_same_v<From, BoolByte>) {
    return Cast<To>(value != BoolByte{} ? 1 : 0);
  } else if constexpr (std::is_same_v<To, HalfBits>) {
    return HalfBits{FloatToHalf(Cast<float>(value))};
  } else if constexpr (std::is_same_v<To, BoolByte>) {
    return static_cast<BoolByte>(value != 0);
  } else if constexpr (std::is_integral_v<To> == std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    return static_cast<To>(ToInteger(value));
  } else {
    return static_cast<To>(static_cast<double>(value));
  }
}

// On the host these two also take unaligned addresses, as in a model's file.
template <typename T>
RNNVM_HOST_DEVICE T LoadAs(const void* address, DType dtype) {
  T value = 0;
  WithElementType(dtype, [&](auto element) {
#ifdef __CUDA_ARCH__
    element = *static_cast<const decltype(element)*>(address);
#else
    std::memcpy(&element, address, sizeof(element));
#endif
    value = Cast<T>(element);
  });
  return value;
}

template <typename T>
RNNVM_HOST_DEVICE void StoreAs(void* address, DType dtype, T value) {
  WithElementType(dtype, [&](auto element) {
    element = Cast<decltype(element)>(value);
#ifdef __CUDA_ARCH__
    *static_cast<decltype(element)*>(address) = element;
#else
    std::memcpy(address, &element, sizeof(element));
#endif
  });
}

inline double LoadFloat(const void* address, DType dtype) {
  return LoadAs<double>(address, dtype);
}
inline int64_t LoadInteger(const void* address, DType dtype) {
  return LoadAs<int64_t>(address, dtype);
}
inline void StoreFloat(void* address, DType dtype, double value) {
  StoreAs(address, dtype, value);
}
inline void StoreInteger(void* address, DType dtype, int64_t value) {
  StoreAs(address, dtype, value);
}

// The address of the element `offset` elements after the first.
RNNVM_HOST_DEVICE inline std::byte* AddressAt(const Tensor& tensor,
                                              int64_t offset) {
  return static_cast<std::byte*>(tensor.data) + offset * SizeOf(tensor.dtype);
}

template <typename T = float>
RNNVM_HOST_DEVICE T& ElementAt(const Tensor& tensor, int64_t offset) {
  return static_cast<T*>(tensor.data)[offset];
}

// The element at a full index.
template <typename T = float, typename... Indices>
RNNVM_HOST_DEVICE T& At(const Tensor& tensor, Indices... indices) {
  int axis = 0;
  int64_t offset = 0;
  ((offset += indices * tensor.strides[axis++]), ...);
  return ElementAt<T>(tensor, offset);
}

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_ELEMENT_H_
