// GEMMs with f32 and f16 panels.

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector ReadWeights(const float* from) { return Read(from); }

HWY_INLINE Vector ReadWeights(const hwy::float16_t* from) {
  return hn::PromoteTo(kFloats,
                       hn::LoadU(hn::Rebind<hwy::float16_t, FloatTag>(), from));
}

template <typename Weight, int kVectors>
HWY_INLINE const Weight* FirstWeights(const Gemm& gemm,
                                      const PanelWork& panel) {
  return reinterpret_cast<const Weight*>(panel.b->data) +
         panel.column * panel.b->depth +
         gemm.first_weight_row * kVectors * kLanes;
}

// sums += a column of `a` times a row of the panel.
template <int kRows, int kVectors, typename Weight>
HWY_INLINE void AddOuterProduct(const float* a, int64_t a_row, const Weight* b,
                                Vector (&sums)[kRows][kVectors]) {
  Vector weights[kVectors];
  RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] =
      ReadWeights(b + v * kLanes);
  RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) {
    const Vector factor = Splat(a[r * a_row]);
    RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] =
        hn::MulAdd(factor, weights[v], sums[r][v]);
  }
}

template <typename Weight>
struct FloatFamily {
  static constexpr int MaxRows(int vectors) {
    if (kLanes == 1) return 2;
    return std::min(kMaxTileRows, kRegisters * 3 / 4 / vectors);
  }

  template <int kRows, int kVectors>
  static void Tiles(const Gemm& gemm, const PanelWork& panel, int64_t row,
                    int64_t count) {
    // A small tile has too few sums to hide the latency of a multiply-add, so
    // it keeps several sets of them, which take turns.
    constexpr int kSums = kRows * kVectors;
    constexpr int kSets = kSums > 6 ? 1 : (kSums > 3 ? 2 : 4);
    constexpr int kWidth = kVectors * kLanes;
    const Weight* first_weights = FirstWeights<Weight, kVectors>(gemm, panel);
    const int64_t a_row = gemm.a.stride;
    const int64_t a_depth_stride = gemm.a_depth_stride;
    // The tiles of a panel share the fetching of the next one, a line or less
    // for each of its rows. Otherwise its first tile would wait for a shared
    // cache or for memory.
    constexpr bool kFetchesAhead = kVectors == kPanelVectors && kSums > 6;
    constexpr int64_t kLineBytes = 64;
    auto ahead =
        reinterpret_cast<uintptr_t>(first_weights) +
        (panel.next_column - panel.column) * panel.b->depth * sizeof(Weight);
    const int64_t ahead_step =
        panel.next_column == panel.column
            ? 0
            : std::min<int64_t>(
                  kLineBytes,
                  kWidth * sizeof(Weight) / static_cast<uint32_t>(count) + 1);
    for (; count > 0; --count, row += kRows) {
      Vector sums[kSets][kRows][kVectors];
      RNNVM_UNROLLED for (int i = 0; i < kSets * kSums; ++i) {
        sums[i / kSums][i / kVectors % kRows][i % kVectors] = Zeros();
      }
      for (int64_t i = 0; i < gemm.outer.count; ++i) {
        for (int64_t j = 0; j < gemm.inner.count; ++j) {
          const float* a = gemm.a[row] + i * gemm.outer.input_stride +
                           j * gemm.inner.input_stride;
          const Weight* b = first_weights + (i * gemm.outer.weight_stride +
                                             j * gemm.inner.weight_stride) *
                                                kWidth;
          int64_t left = gemm.depth;
          for (; left >= kSets; left -= kSets, ahead += ahead_step) {
            if constexpr (kFetchesAhead)  // NOLINTNEXTLINE(*-int-to-ptr)
              platform::Prefetch<2>(reinterpret_cast<const void*>(ahead));
            RNNVM_UNROLLED for (int set = 0; set < kSets; ++set) {
              AddOuterProduct(a, a_row, b, sums[set]);
              a += a_depth_stride;
              b += kWidth;
            }
          }
          RNNVM_UNROLLED for (int set = 0; set + 1 < kSets; ++set) {
            if (set < left)
              AddOuterProduct(a + set * a_depth_stride, a_row, b + set * kWidth,
                              sums[set]);
          }
        }
      }
      RNNVM_UNROLLED for (int i = kSums; i < kSets * kSums; ++i) {
        Vector& sum = sums[0][i / kVectors % kRows][i % kVectors];
        sum = hn::Add(sum, sums[i / kSums][i / kVectors % kRows][i % kVectors]);
      }
      FinishTile(gemm, panel, row, sums[0]);
    }
  }
};

#if HWY_TARGET == HWY_AVX3
// AMD processors widen halves into two 256-bit registers in half the time that
// they take for one of 512 bits. That bounds a GEMM of one row.
struct SplitHalfFamily {
  using Whole = FloatFamily<hwy::float16_t>;
  static constexpr int MaxRows(int vectors) { return Whole::MaxRows(vectors); }

  template <int kRows, int kVectors>
  static void Tiles(const Gemm& gemm, const PanelWork& panel, int64_t row,
                    int64_t count) {
    if constexpr (kRows == 1 && kVectors >= 3) {
      if (count == 1 && gemm.outer.count == 1 && gemm.inner.count == 1)
        return OneRow<kVectors>(gemm, panel, row);
    }
    Whole::Tiles<kRows, kVectors>(gemm, panel, row, count);
  }

  template <int kVectors>
  static void OneRow(const Gemm& gemm, const PanelWork& panel, int64_t row) {
    constexpr int kAhead = 1024;
    using HalfTag = hn::Half<FloatTag>;
    const HalfTag half;
    const hn::Rebind<hwy::float16_t, HalfTag> stored;
    const float* a = gemm.a[row];
    const hwy::float16_t* b =
        FirstWeights<hwy::float16_t, kVectors>(gemm, panel);
    hn::Vec<HalfTag> pieces[2 * kVectors];
    RNNVM_UNROLLED for (auto& piece : pieces) piece = hn::Zero(half);
    for (int64_t k = 0; k < gemm.depth;
         ++k, a += gemm.a_depth_stride, b += kVectors * kLanes) {
      // Loads this narrow fill the queue before they reach the next lines.
      platform::Prefetch(b + kAhead);
      platform::Prefetch(b + kAhead + 2 * kLanes);
      RNNVM_UNROLLED for (int i = 0; i < 2 * kVectors; ++i) {
        pieces[i] = hn::MulAdd(
            hn::Set(half, *a),
            hn::PromoteTo(half, hn::LoadU(stored, b + i * kLanes / 2)),
            pieces[i]);
      }
    }
    Vector sums[1][kVectors];
    RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) sums[0][v] =
        hn::Combine(kFloats, pieces[2 * v + 1], pieces[2 * v]);
    FinishTile(gemm, panel, row, sums);
  }
};
#endif

template <typename Family>
void Multiply(const Panels& b, const Gemm& gemm) {
  MultiplyInTiles<Family>(b, gemm, nullptr);
}

void InstallGemm(Routines& routines) {
#if HWY_TARGET == HWY_AVX3
  routines.vectors = "avx512";
#elif HWY_TARGET == HWY_AVX2
  routines.vectors = "avx2";
#elif HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_SSSE3
  routines.vectors = "sse";
#elif HWY_TARGET == HWY_NEON
  routines.vectors = "neon";
#elif HWY_TARGET == HWY_WASM
  routines.vectors = "simd128";
#else
#if !RNNVM_X86_DISPATCH
#pragma message("rnnvm gets no SIMD. docs/platforms.md has the flags for it.")
#endif
  routines.vectors = "scalar";
#endif
  routines.lanes = kLanes;
  routines.panel_vectors = kPanelVectors;
  routines.multiply_f32 = Multiply<FloatFamily<float>>;
  routines.multiply_f16 = Multiply<FloatFamily<hwy::float16_t>>;
#if HWY_TARGET == HWY_AVX3
  if (platform::CpuIsAmd()) routines.multiply_f16 = Multiply<SplitHalfFamily>;
#endif
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallGemm)
#endif
