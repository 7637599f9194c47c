// GEMMs with i8 panels. The integer sums are exact.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/int8_gemm.cc"
#include <hwy/foreach_target.h>
#include <cmath>

#include "kernels/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

using Words = hn::Vec<IntTag>;

// AddDots adds to each lane the dot product of its four bytes in `a` and in
// `weights`. With kHasDot, the processor has one instruction for that.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

// Without it, a pair of products passes through 16 bits. Quantize keeps the sum
// of a pair of `a` within 128, so that 255 times as much cannot saturate.
constexpr bool kAddsPairsIn16Bits = true;

template <bool kHasDot>
HWY_INLINE Words AddDots(Words sum, Words a, Words weights) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kHasDot) {
    // Assembly, because Highway's AVX3 target does not admit the intrinsic.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "v"(a.raw));
    return sum;
  }
  const Words dots = {_mm512_madd_epi16(
      _mm512_maddubs_epi16(weights.raw, a.raw), _mm512_set1_epi16(1))};
#else
  const Words dots = {_mm256_madd_epi16(
      _mm256_maddubs_epi16(weights.raw, a.raw), _mm256_set1_epi16(1))};
#endif
#if RNNVM_GNU
  // Keeps each sum in one register, where GCC would copy and spill them.
  asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(dots.raw));
  return sum;
#else
  return hn::Add(sum, dots);
#endif
}

#elif HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128

constexpr bool kAddsPairsIn16Bits = false;

template <bool kHasDot>
HWY_INLINE Words AddDots(Words sum, Words a, Words weights) {
  const int8x16_t x = vreinterpretq_s8_s32(a.raw);
  const int8x16_t w = vreinterpretq_s8_s32(weights.raw);
  if constexpr (kHasDot) {
#if defined(__ARM_FEATURE_DOTPROD) || !RNNVM_GNU
    return Words(vdotq_s32(sum.raw, x, w));
#else
    // Assembly, so that the rest of the file needs only the baseline.
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(x), "w"(w));
    return sum;
#endif
  }
  const int16x8_t pairs =
      vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(w)), vmull_high_s8(x, w));
  return Words(vpadalq_s16(sum.raw, pairs));
}

#else

constexpr bool kAddsPairsIn16Bits = false;

template <int kByte>
HWY_INLINE Words ByteProduct(Words a, Words weights) {
  const Words weight = hn::ShiftRight<24>(hn::ShiftLeft<8 * kByte>(weights));
  return hn::Mul(
      hn::ShiftRight<24>(hn::ShiftLeft<8 * kByte>(a)),
      kInt8Offset != 0 ? hn::And(weight, hn::Set(kInts, 0xFF)) : weight);
}

template <bool kHasDot>
HWY_INLINE Words AddDots(Words sum, Words a, Words weights) {
  return hn::Add(
      hn::Add(sum,
              hn::Add(ByteProduct<0>(a, weights), ByteProduct<1>(a, weights))),
      hn::Add(ByteProduct<2>(a, weights), ByteProduct<3>(a, weights)));
}

#endif

// Half of the magnitude that must fit a byte, or NaN if a value is not finite.
// Halves cannot overflow as they are added.
template <bool kHasDot>
HWY_INLINE float HalfRange(const float* values, int64_t count) {
  Vector largest = Zeros();
  Vector poison = Zeros();
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector x = hn::Mul(Read(values + i, count - i), Splat(0.5F));
    Vector size = hn::Abs(x);
#if HWY_TARGET != HWY_SCALAR
    if constexpr (kAddsPairsIn16Bits && !kHasDot)
      size = hn::Max(size, hn::Abs(hn::Add(x, hn::Shuffle2301(x))));
#endif
    largest = hn::Max(largest, size);
    poison = hn::Or(poison, hn::Sub(x, x));
  }
  return hn::GetLane(hn::MaxOfLanes(kFloats, largest)) + SumOf(poison);
}

// Scales each row on its own to [-127, 127].
template <bool kHasDot>
bool Quantize(const Gemm& gemm, const QuantizedRows& a) {
  constexpr float kSmallestRange = 1e-35F;  // Below it the inverse overflows.
  constexpr float kHalfOfByte = 63.5F;
  const hn::Rebind<int8_t, FloatTag> bytes;
  const int64_t depth = gemm.depth;
  bool is_finite = true;
  for (int64_t row = 0; row < gemm.rows; ++row) {
    const float* in = gemm.a[row];
    int8_t* out = a.values[row];
    const float range = HalfRange<kHasDot>(in, depth);
    is_finite = is_finite && !std::isnan(range);
    const bool usable = range >= kSmallestRange;
    a.scales[row] = usable ? range / kHalfOfByte : 0;
    const Vector inverse = Splat(usable ? kHalfOfByte / range : 0);
    Words total = hn::Zero(kInts);
    for (int64_t i = 0; i < depth; i += kLanes) {
      const Words rounded = hn::NearestInt(
          usable ? hn::Mul(Read(in + i, depth - i), inverse) : Zeros());
      total = hn::Add(total, rounded);
      hn::StoreU(hn::DemoteTo(bytes, rounded), bytes, out + i);
    }
    a.corrections[row] =
        -kInt8Offset * hn::GetLane(hn::SumOfLanes(kInts, total));
  }
  return is_finite;
}

template <bool kHasDot>
struct Int8Family {
  static constexpr int MaxRows(int vectors) {
    if (kLanes == 1) return 1;
    // A dot product of several instructions needs registers of its own.
    return std::min(kMaxTileRows,
                    (kHasDot ? 24 : kRegisters * 5 / 8) / vectors);
  }

  template <int kRows, int kVectors>
  static void Tiles(const Gemm& gemm, const PanelWork& panel, int64_t row,
                    int64_t count) {
    constexpr int kWordsAhead = 192;
    const int64_t groups = DivideUp(gemm.depth, kInt8Group);
    const int32_t* weights =
        reinterpret_cast<const int32_t*>(panel.b->data) + panel.column * groups;
    const int64_t a_row = panel.quantized->values.stride;
    for (; count > 0; --count, row += kRows) {
      Words dots[kRows][kVectors];
      RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) {
        RNNVM_UNROLLED for (Words& dot : dots[r]) dot =
            hn::Set(kInts, panel.quantized->corrections[row + r]);
      }
      const int8_t* a = panel.quantized->values[row];
      const int32_t* b = weights;
      for (int64_t i = 0; i < groups;
           ++i, a += kInt8Group, b += kVectors * kLanes) {
        // A few rows wait for their weights, and not for the multipliers.
        if constexpr (kRows <= 2) {
          RNNVM_UNROLLED for (int at = 0; at < kVectors * kLanes;
                              at += kMaxLanes)
              platform::Prefetch(b + at + kWordsAhead);
        }
        Words columns[kVectors];
        RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) columns[v] =
            hn::LoadU(kInts, b + v * kLanes);
        RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) {
          int32_t group = 0;
          std::memcpy(&group, a + r * a_row, sizeof(group));
          const Words factors = hn::Set(kInts, group);
          RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) dots[r][v] =
              AddDots<kHasDot>(dots[r][v], factors, columns[v]);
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

template <bool kHasDot>
void Multiply(const Panels& b, const Gemm& gemm, const QuantizedRows& a) {
  MultiplyInTiles<Int8Family<kHasDot>>(b, gemm, &a);
}

void InstallInt8Gemm(Routines& routines) {
  routines.quantize = Quantize<false>;
  routines.multiply_i8 = Multiply<false>;
#if HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64
  if (routines.isa == Isa::kAvx512Vnni || routines.isa == Isa::kNeonDot) {
    routines.quantize = Quantize<true>;
    routines.multiply_i8 = Multiply<true>;
  }
#endif
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallInt8Gemm)
#endif
