// GEMMs with i8 panels. The integer sums are exact, so every instruction set
// gives the same ones.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/int8_gemm.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

using Words = hn::Vec<IntTag>;

// AddDots adds to each lane the dot product of its four bytes in `a` and in
// `weights`. The bytes of `a` are stored plus kOffset.
#if HWY_TARGET == HWY_AVX3

constexpr int kOffset = 128;  // VNNI wants one operand unsigned.

// Assembly, because Highway's AVX3 target does not admit the intrinsic.
HWY_INLINE Words AddDots(Words sum, Words a, Words weights) {
  auto raw = sum.raw;
  asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(weights.raw));
  return Words{raw};
}

#elif HWY_TARGET == HWY_AVX2

constexpr int kOffset = 0;

// With the sign moved over to the weights, a pair of products is at most
// 2 * 127 * 128, so the 16-bit sums never saturate. The weights are
// complemented, because -128 has no negative, and because that leaves the
// multipliers free.
HWY_INLINE Words AddDots(Words sum, Words a, Words weights) {
  const __m256i negative = _mm256_cmpgt_epi8(_mm256_setzero_si256(), a.raw);
  const __m256i pairs = _mm256_maddubs_epi16(
      _mm256_abs_epi8(a.raw), _mm256_xor_si256(weights.raw, negative));
  return hn::Add(sum, Words{_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))});
}

#elif HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128

constexpr int kOffset = 0;

HWY_INLINE Words AddDots(Words sum, Words a, Words weights) {
  const int8x16_t x = vreinterpretq_s8_s32(a.raw);
  const int8x16_t w = vreinterpretq_s8_s32(weights.raw);
#if defined(__ARM_FEATURE_DOTPROD)
  return Words(vdotq_s32(sum.raw, x, w));
#else
  const int16x8_t pairs =
      vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(w)), vmull_high_s8(x, w));
  return Words(vpadalq_s16(sum.raw, pairs));
#endif
}

#else

constexpr int kOffset = 0;

template <int kByte>
HWY_INLINE Words ByteProduct(Words a, Words b) {
  return hn::Mul(hn::ShiftRight<24>(hn::ShiftLeft<8 * kByte>(a)),
                 hn::ShiftRight<24>(hn::ShiftLeft<8 * kByte>(b)));
}

HWY_INLINE Words AddDots(Words sum, Words a, Words weights) {
  return hn::Add(
      hn::Add(sum,
              hn::Add(ByteProduct<0>(a, weights), ByteProduct<1>(a, weights))),
      hn::Add(ByteProduct<2>(a, weights), ByteProduct<3>(a, weights)));
}

#endif

// On AVX2, the product with a negative byte of `a` is short by its magnitude.
constexpr bool kFallsShort = HWY_TARGET == HWY_AVX2;

// The largest magnitude, or NaN if a value is not finite.
HWY_INLINE float Range(const float* values, int64_t count) {
  Vector largest = Zeros();
  Vector poison = Zeros();
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector x = Read(values + i, count - i);
    largest = hn::Max(largest, hn::Abs(x));
    poison = hn::Or(poison, hn::Sub(x, x));
  }
  return hn::GetLane(hn::MaxOfLanes(kFloats, largest)) + SumOf(poison);
}

// Scales each row on its own to [-127, 127].
void Quantize(const Gemm& gemm, const QuantizedRows& a) {
  constexpr float kSmallestRange = 1e-35F;  // Below it the inverse overflows.
  const hn::Rebind<uint8_t, FloatTag> bytes;
  const int64_t depth = gemm.depth;
  for (int64_t row = 0; row < gemm.rows; ++row) {
    const float* in = gemm.a[row];
    uint8_t* out = a.values[row];
    const float range = Range(in, depth);
    a.scales[row] = range / 127;
    const bool usable = range >= kSmallestRange;
    const Vector inverse = Splat(usable ? 127 / range : 0);
    Words negatives = hn::Zero(kInts);
    for (int64_t i = 0; i < depth; i += kLanes) {
      const Vector x =
          usable ? hn::Mul(Read(in + i, depth - i), inverse) : Zeros();
      const Words rounded = hn::NearestInt(x);
      negatives = hn::Add(negatives, hn::Min(rounded, hn::Zero(kInts)));
      const Words stored = hn::Add(rounded, hn::Set(kInts, kOffset));
      hn::StoreU(hn::DemoteTo(bytes, hn::And(stored, hn::Set(kInts, 0xFF))),
                 bytes, out + i);
    }
    if (kFallsShort)
      a.shortfalls[row] = -hn::GetLane(hn::SumOfLanes(kInts, negatives));
  }
}

struct Int8Family {
  static constexpr int MaxRows(int vectors) {
    if (kLanes == 1) return 1;
    // Without VNNI, a dot product needs registers of its own.
    return std::min(kMaxTileRows,
                    (kOffset != 0 ? 24 : kRegisters / 2) / vectors);
  }

  template <int kRows, int kVectors>
  static void Tiles(const Gemm& gemm, const PanelWork& panel, int64_t row,
                    int64_t count) {
    const int64_t groups = DivideUp(gemm.depth, kInt8Group);
    const int32_t* weights =
        reinterpret_cast<const int32_t*>(panel.b->data) + panel.column * groups;
    const int64_t a_row = panel.quantized->values.stride;
    for (; count > 0; --count, row += kRows) {
      Words dots[kRows][kVectors];
      RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Words sums =
            hn::LoadU(kInts, panel.b->sums + panel.column + v * kLanes);
        const Words start = hn::Mul(sums, hn::Set(kInts, -kOffset));
        RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) {
          dots[r][v] =
              kFallsShort ? hn::Set(kInts, panel.quantized->shortfalls[row + r])
                          : start;
        }
      }
      const uint8_t* a = panel.quantized->values[row];
      const int32_t* b = weights;
      for (int64_t i = 0; i < groups;
           ++i, a += kInt8Group, b += kVectors * kLanes) {
        Words columns[kVectors];
        RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) columns[v] =
            hn::LoadU(kInts, b + v * kLanes);
        RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) {
          int32_t group = 0;
          std::memcpy(&group, a + r * a_row, sizeof(group));
          const Words factors = hn::Set(kInts, group);
          RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) dots[r][v] =
              AddDots(dots[r][v], factors, columns[v]);
        }
      }
      Vector sums[kRows][kVectors];
      RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) {
        const Vector row_scale = Splat(panel.quantized->scales[row + r]);
        RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) {
          const Vector scales =
              Read(panel.b->scales + panel.column + v * kLanes);
          sums[r][v] = hn::Mul(
              hn::Mul(hn::ConvertTo(kFloats, dots[r][v]), scales), row_scale);
        }
      }
      FinishTile(gemm, panel, row, sums);
    }
  }
};

void Multiply(const Panels& b, const Gemm& gemm, const QuantizedRows& a) {
  MultiplyInTiles<Int8Family>(b, gemm, &a);
}

void Install(Routines& routines) {
  routines.quantize = Quantize;
  routines.multiply_i8 = Multiply;
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallInt8Gemm)
#endif
