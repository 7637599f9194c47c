// The float vector of the current target, and the ends of rows.

#if defined(RNNVM_KERNELS_CPU_SIMD_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RNNVM_KERNELS_CPU_SIMD_VECTOR_INL_H_
#undef RNNVM_KERNELS_CPU_SIMD_VECTOR_INL_H_
#else
#define RNNVM_KERNELS_CPU_SIMD_VECTOR_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, kMaxLanes>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Vector = hn::Vec<FloatTag>;
using Mask = hn::Mask<FloatTag>;
inline constexpr FloatTag kFloats;
inline constexpr IntTag kInts;
inline constexpr int kLanes = hn::MaxLanes(kFloats);

inline constexpr int kRegisters =
    HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;
// Leaves room for a tile of 6 by 4 vectors, or of 4 by 3.
inline constexpr int kPanelVectors = kRegisters == 32 ? 4 : 3;

HWY_INLINE Vector Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector Zeros() { return hn::Zero(kFloats); }
HWY_INLINE Vector Read(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Write(Vector v, float* to) { hn::StoreU(v, kFloats, to); }

// Hides where a vector came from. The compiler can then neither load it again
// for each use, nor fuse what made it with what uses it.
HWY_INLINE Vector InRegister(Vector v) {
#if RNNVM_GNU && (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)
  asm("" : "+v"(v.raw));
#elif RNNVM_GNU && HWY_TARGET == HWY_NEON
  asm("" : "+w"(v.raw));
#endif
  return v;
}

#if HWY_ARCH_ARM_V7
// 32-bit NEON has only estimates of these, which are wrong at 0 and infinity.
HWY_INLINE Vector Divide(Vector a, Vector b) {
  float lanes[2][kLanes];
  Write(a, lanes[0]);
  Write(b, lanes[1]);
  RNNVM_UNROLLED for (int i = 0; i < kLanes; ++i) lanes[0][i] /= lanes[1][i];
  return Read(lanes[0]);
}

HWY_INLINE Vector SquareRoot(Vector x) {
  float lanes[kLanes];
  Write(x, lanes);
  RNNVM_UNROLLED for (float& lane : lanes) lane = std::sqrt(lane);
  return Read(lanes);
}
#else
HWY_INLINE Vector Divide(Vector a, Vector b) { return hn::Div(a, b); }
HWY_INLINE Vector SquareRoot(Vector x) { return hn::Sqrt(x); }
#endif

HWY_INLINE Mask FirstLanes(int64_t count) { return hn::FirstN(kFloats, count); }

// Reads `count` floats, or a whole vector if that is fewer, and no byte more.
// Other lanes are zero.
HWY_INLINE Vector Read(const float* from, int64_t count) {
  if (HWY_LIKELY(kLanes == 1 || count >= kLanes)) return Read(from);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::MaskedLoad(FirstLanes(count), kFloats, from);
#else
  float lanes[kLanes] = {};
  for (int i = 0; i + 1 < kLanes; ++i) {
    if (i < count) lanes[i] = from[i];
  }
  return Read(lanes);
#endif
}

HWY_INLINE void Write(Vector v, float* to, int64_t count) {
  if (HWY_LIKELY(kLanes == 1 || count >= kLanes)) return Write(v, to);
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(v, FirstLanes(count), kFloats, to);
#elif HWY_TARGET == HWY_AVX2
  // AVX2's masked store takes dozens of cycles on AMD processors.
  const hn::Full128<float> quad;
  auto rest = hn::LowerHalf(quad, v);
  if ((count & 4) != 0) {
    hn::StoreU(rest, quad, to);
    rest = hn::UpperHalf(quad, v);
    to += 4;
  }
  if ((count & 2) != 0) {
    const hn::Half<decltype(quad)> pair;
    hn::StoreU(hn::LowerHalf(pair, rest), pair, to);
    rest = hn::ConcatUpperUpper(quad, rest, rest);
    to += 2;
  }
  if ((count & 1) != 0) *to = hn::GetLane(rest);
#else
  float lanes[kLanes];
  Write(v, lanes);
  for (int i = 0; i + 1 < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#endif
}

// These two keep a NaN in `x`, as the x86 instructions do by themselves.
HWY_INLINE Vector AtLeast(Vector low, Vector x) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::Max(low, x);
#else
  return hn::IfThenElse(hn::Lt(x, low), low, x);
#endif
}

HWY_INLINE Vector AtMost(Vector high, Vector x) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::Min(high, x);
#else
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

HWY_INLINE Vector Clamp(Vector x, float low, float high) {
  return AtMost(Splat(high), AtLeast(Splat(low), x));
}

// These two keep a NaN in either operand.
HWY_INLINE Vector Larger(Vector a, Vector b) {
  return hn::IfThenElse(hn::Eq(a, a), AtLeast(a, b), a);
}

HWY_INLINE Vector Smaller(Vector a, Vector b) {
  return hn::IfThenElse(hn::Eq(a, a), AtMost(a, b), a);
}

HWY_INLINE Vector Truth(Mask mask) {
  return hn::IfThenElseZero(mask, Splat(1));
}

HWY_INLINE float SumOf(Vector v) {
  return hn::GetLane(hn::SumOfLanes(kFloats, v));
}

}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // RNNVM_KERNELS_CPU_SIMD_VECTOR_INL_H_
