// The arguments of one kernel call: what the rules of a primitive judge, and
// what every implementation of it receives.

#ifndef RNNVM_SCHEMA_CALL_H_
#define RNNVM_SCHEMA_CALL_H_

#include <array>
#include <cstdint>
#include <span>

#include "schema/functions.h"
#include "schema/types.h"

namespace rnnvm {

// A strided view of memory. Strides count elements, and may be zero (a
// broadcast) or negative (a flip). Any size may be zero. `data` is aligned to
// its element and no further.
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

struct Call {
  std::span<const Tensor> tensors;   // Outputs first.
  std::span<const int64_t> scalars;  // Values that may depend on shapes.
  std::span<const int64_t> ints;     // Attributes.
  std::span<const float> floats;

  // The activation whose kind is ints[kind] and parameters floats[alpha...].
  Activation ActivationAt(int kind, int alpha) const {
    return {static_cast<ActivationKind>(ints[kind]), floats[alpha],
            floats[alpha + 1]};
  }
};

// What a kernel found wrong in its data.
struct Fault {
  enum class Kind : uint8_t { kNone, kIndex, kRange, kDivisionByZero };
  Kind kind = Kind::kNone;
  int64_t value = 0;  // The offender, which had to lie in [low, high].
  int64_t low = 0;
  int64_t high = 0;

  bool ok() const { return kind == Kind::kNone; }
};

// Calls `visit` with a zero of the C++ type of f32, f64 or i64: the types that
// reductions, sorting and accumulating scatters compute in.
template <typename Visit>
constexpr void WithNumericType(DType dtype, const Visit& visit) {
  if (dtype == DType::kF32) return visit(float{});
  if (dtype == DType::kF64) return visit(double{});
  visit(int64_t{});
}

}  // namespace rnnvm

#endif  // RNNVM_SCHEMA_CALL_H_
