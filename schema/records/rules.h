// The pieces that several records are made of.

#ifndef RNNVM_SCHEMA_RECORDS_RULES_H_
#define RNNVM_SCHEMA_RECORDS_RULES_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "schema/opcodes.h"
#include "schema/operands.h"

namespace rnnvm::schema::records {

// ---- Attributes ----

inline bool NoAttributes(const Attributes& /*attributes*/) { return true; }

template <int kCount>
bool FirstIsBelow(const Attributes& attributes) {
  return IsBelow(attributes.ints[0], kCount);
}

inline bool IsActivation(int64_t number) {
  return IsBelow(number, kActivationNames.size());
}

inline bool NeverFails(const Attributes& /*attributes*/) { return false; }
inline bool MayFail(const Attributes& /*attributes*/) { return true; }

// ---- Shapes ----

using Sizes = std::span<const int64_t>;

inline Sizes ShapeOf(const Tensor& x) { return Sizes(x.sizes).first(x.rank); }
inline bool Same(Sizes a, Sizes b) { return std::ranges::equal(a, b); }
inline bool SameShape(const Tensor& a, const Tensor& b) {
  return Same(ShapeOf(a), ShapeOf(b));
}
inline bool Alike(const Tensor& a, const Tensor& b) {
  return a.dtype == b.dtype && SameShape(a, b);
}
inline bool IsF32(const Tensor& x) { return x.dtype == DType::kF32; }
inline bool IsI64(const Tensor& x) { return x.dtype == DType::kI64; }
inline bool IsNumeric(const Tensor& x) {
  return IsF32(x) || IsI64(x) || x.dtype == DType::kF64;
}

// Whether all sizes but the last `count` are equal.
inline bool SameLeading(const Tensor& a, const Tensor& b, int count) {
  return a.rank == b.rank && a.rank >= count &&
         Same(ShapeOf(a).first(a.rank - count),
              ShapeOf(b).first(a.rank - count));
}

// The size `back` axes from the end, where 1 is the last; 0 if there is none.
inline int64_t Last(const Tensor& x, int back = 1) {
  return x.rank >= back ? x.sizes[x.rank - back] : 0;
}

// An absent tensor fits: the verifier has made sure of the required ones.
inline bool Fits(const Tensor& x, std::initializer_list<int64_t> shape,
                 DType dtype = DType::kF32) {
  return !x.present || (x.dtype == dtype &&
                        Same(ShapeOf(x), Sizes(shape.begin(), shape.size())));
}

// f32, or a constant matrix of f16, or of i8 with a scale for each column.
inline bool IsWeightMatrix(const Tensor& b, const Tensor& scale) {
  if (!b.present || IsF32(b)) return !scale.present;
  if (!b.constant || b.rank != 2) return false;
  if (b.dtype == DType::kF16) return !scale.present;
  return b.dtype == DType::kI8 && scale.constant && Fits(scale, {b.sizes[1]});
}

inline bool NoWeights(const Call& /*call*/) { return false; }

// ---- Cost ----

inline double Count(const Tensor& x) {
  return x.present ? static_cast<double>(x.Count()) : 0;
}

// Counts an empty axis as 1, since kernels may still walk the others.
inline double Positions(const Tensor& x) {
  double positions = 1;
  for (const int64_t size : ShapeOf(x))
    positions *= static_cast<double>(std::max<int64_t>(size, 1));
  return positions;
}

inline Cost NoArithmetic(const Call& /*call*/) { return {}; }
inline Cost OnePerInputElement(const Call& call) {
  return {Count(call.tensors[1])};
}

// ---- Axes ----

template <int kCount>
int MixesLast(int /*operand*/, int /*rank*/, int /*output_rank*/) {
  return kCount;
}

// For one that mixes `kCount` axes of one operand, and shares the others.
template <int kOperand, int kCount>
int MixesLastOf(int operand, int /*rank*/, int /*output_rank*/) {
  return operand == kOperand ? kCount : kWhole;
}

}  // namespace rnnvm::schema::records

#endif  // RNNVM_SCHEMA_RECORDS_RULES_H_
