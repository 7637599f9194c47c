// Products of a vector and a matrix that is read where it lies.

#include <cstdint>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/gemv.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

// kVectors vectors of outputs from `first` on, of which the last has `lanes`.
template <int kVectors>
HWY_INLINE void SumScaledRows(const Gemv& gemv, int64_t first, int64_t lanes) {
  // Sets of sums take turns, to hide the latency of a multiply-add.
  constexpr int kSets = kVectors >= 8 ? 1 : (kVectors >= 4 ? 2 : 4);
  const auto lanes_of = [&](int v) {
    return v + 1 < kVectors ? kLanes : lanes;
  };
  Vector sums[kSets][kVectors];
  RNNVM_UNROLLED for (auto& set : sums) {
    RNNVM_UNROLLED for (Vector& sum : set) sum = Zeros();
  }
  const float* x = gemv.vector;
  const float* row = gemv.matrix.data + first;
  const auto add_row =
      [&](Vector(&set)[kVectors]) HWY_ATTR RNNVM_INLINE_LAMBDA {
        RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) set[v] =
            hn::MulAdd(Splat(*x), Read(row + v * kLanes, lanes_of(v)), set[v]);
        x += gemv.vector_stride;
        row += gemv.matrix.stride;
      };
  int64_t left = gemv.depth;
  for (; left >= kSets; left -= kSets) {
    RNNVM_UNROLLED for (auto& set : sums) add_row(set);
  }
  for (; left > 0; --left) add_row(sums[0]);
  const float* const bias = gemv.bias;
  const float* const addend = gemv.addend;
  float* const out = gemv.out;
  RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) {
    const int64_t at = first + v * kLanes;
    Vector sum = sums[0][v];
    RNNVM_UNROLLED for (int set = 1; set < kSets; ++set) sum =
        hn::Add(sum, sums[set][v]);
    if (bias != nullptr) sum = hn::Add(sum, Read(bias + at, lanes_of(v)));
    if (addend != nullptr) sum = hn::Add(sum, Read(addend + at, lanes_of(v)));
    Write(sum, out + at, lanes_of(v));
  }
}

void ScaledRows(const Gemv& gemv) {
  int64_t first = 0;
  for (; gemv.outputs - first >= 8 * kLanes; first += 8 * kLanes)
    SumScaledRows<8>(gemv, first, kLanes);
  for (; gemv.outputs - first > 3 * kLanes; first += 4 * kLanes)
    SumScaledRows<4>(gemv, first, gemv.outputs - first - 3 * kLanes);
  for (; gemv.outputs - first > kLanes; first += 2 * kLanes)
    SumScaledRows<2>(gemv, first, gemv.outputs - first - kLanes);
  if (first < gemv.outputs) SumScaledRows<1>(gemv, first, gemv.outputs - first);
}

// The sum of each vector's lanes, in the first lanes of the result.
HWY_INLINE Vector SumsOf(const Vector (&sums)[1]) {
  return hn::SumOfLanes(kFloats, sums[0]);
}

#if HWY_TARGET != HWY_SCALAR
// Adds up the blocks of four lanes, and leaves that in the first.
template <typename Tag>
HWY_INLINE auto SumOfBlocks(Tag tag, hn::Vec<Tag> v) {
  if constexpr (hn::MaxLanes(Tag()) <= 4) {
    return v;
  } else {
    const hn::Half<Tag> half;
    const auto sum = SumOfBlocks(
        half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
    return hn::ZeroExtendVector(tag, sum);
  }
}

HWY_INLINE Vector FoldPair(Vector a, Vector b) {
  return hn::Add(hn::InterleaveLower(kFloats, a, b),
                 hn::InterleaveUpper(kFloats, a, b));
}

HWY_INLINE Vector SumsOf(const Vector (&sums)[4]) {
  return SumOfBlocks(kFloats, FoldPair(FoldPair(sums[0], sums[2]),
                                       FoldPair(sums[1], sums[3])));
}
#endif

template <int kRows>
HWY_INLINE void DotRows(const Gemv& gemv, int64_t first) {
  Vector sums[kRows];
  RNNVM_UNROLLED for (Vector& sum : sums) sum = Zeros();
  const auto add = [&](int64_t k, int64_t lanes) HWY_ATTR RNNVM_INLINE_LAMBDA {
    const Vector x = Read(gemv.vector + k, lanes);
    RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) sums[r] =
        hn::MulAdd(x, Read(gemv.matrix[first + r] + k, lanes), sums[r]);
  };
  int64_t k = 0;
  for (; k + kLanes <= gemv.depth; k += kLanes) add(k, kLanes);
  if (k < gemv.depth) add(k, gemv.depth - k);
  Vector sum = SumsOf(sums);
  if (gemv.bias != nullptr)
    sum = hn::Add(sum, gemv.repeats_bias ? Splat(*gemv.bias)
                                         : Read(gemv.bias + first, kRows));
  if (gemv.addend != nullptr)
    sum = hn::Add(sum, Read(gemv.addend + first, kRows));
  Write(sum, gemv.out + first, kRows);
}

void Dots(const Gemv& shared) {
  constexpr int kTogether = kLanes < 4 ? 1 : 4;
  const Gemv gemv = shared;  // A copy, which stores cannot alias.
  int64_t first = 0;
  for (; first + kTogether <= gemv.outputs; first += kTogether)
    DotRows<kTogether>(gemv, first);
  for (; first < gemv.outputs; ++first) DotRows<1>(gemv, first);
}

void InstallGemv(Routines& routines) {
  routines.scaled_rows = ScaledRows;
  routines.dots = Dots;
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallGemv)
#endif
