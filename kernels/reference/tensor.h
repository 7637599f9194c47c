// A strided window on memory: what every kernel reads and writes.

#ifndef RNNVM_KERNELS_REFERENCE_TENSOR_H_
#define RNNVM_KERNELS_REFERENCE_TENSOR_H_

#include <array>
#include <cstdint>

namespace rnnvm::kernels {

inline constexpr int kMaxRank = 8;

// Of one axis, so that a size survives a cast to int32.
inline constexpr int64_t kMaxSize = INT32_MAX;

// Numbers are stored in files: append, never reuse. A bool is one byte, and
// any value but 0 is true.
enum class DType : uint8_t { kF32, kF16, kF64, kI64, kI32, kU8, kBool, kI8 };
inline constexpr int kDTypeCount = 8;

constexpr int SizeOf(DType dtype) {
  constexpr std::array<int, kDTypeCount> kSizes = {4, 2, 8, 8, 4, 1, 1, 1};
  return kSizes[static_cast<int>(dtype)];
}

constexpr const char* NameOf(DType dtype) {
  constexpr std::array<const char*, kDTypeCount> kNames = {
      "f32", "f16", "f64", "i64", "i32", "u8", "bool", "i8"};
  return kNames[static_cast<int>(dtype)];
}

constexpr bool IsFloat(DType dtype) { return dtype <= DType::kF64; }

// Calls `visit` with a zero of the C++ type of f32, f64 or i64: the types that
// reductions, sorting and accumulating scatters compute in.
template <typename Visit>
constexpr void WithNumericType(DType dtype, const Visit& visit) {
  if (dtype == DType::kF32) return visit(float{});
  if (dtype == DType::kF64) return visit(double{});
  visit(int64_t{});
}

// Strides count elements, and may be zero (a broadcast) or negative (a flip).
// Any size may be zero. `data` is aligned to its element and no further.
struct Tensor {
  void* data = nullptr;
  DType dtype = DType::kF32;
  bool present = false;   // False for an optional operand that was left out.
  bool constant = false;  // A weight: the same contents on every run.
  int rank = 0;
  std::array<int64_t, kMaxRank> sizes = {};
  std::array<int64_t, kMaxRank> strides = {};

  int64_t Count() const {
    // Unsigned, because the other sizes of an empty tensor may be huge.
    uint64_t count = 1;
    for (int axis = 0; axis < rank; ++axis) count *= sizes[axis];
    return static_cast<int64_t>(count);
  }
};

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_TENSOR_H_
