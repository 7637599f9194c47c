// Covers a GEMM with tiles whose sums fit the registers.

#if defined(RNNVM_KERNELS_CPU_SIMD_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RNNVM_KERNELS_CPU_SIMD_TILES_INL_H_
#undef RNNVM_KERNELS_CPU_SIMD_TILES_INL_H_
#else
#define RNNVM_KERNELS_CPU_SIMD_TILES_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {

// What the tiles of one panel share.
struct PanelWork {
  const Panels* b;
  const QuantizedRows* quantized;
  int64_t column;
  int64_t last_lanes;            // The columns in the last vector.
  int64_t next_column = column;  // Of the panel that follows, if any.
};

// Computes `count` tiles, one below the other, from `row` on.
using TileFunction = void (*)(const Gemm& gemm, const PanelWork& panel,
                              int64_t row, int64_t count);

inline constexpr int kMaxTileRows = RNNVM_SMALL ? 4 : 8;

template <int kVectors>
HWY_INLINE int64_t LanesOf(const PanelWork& panel, int vector) {
  return vector + 1 < kVectors ? kLanes : panel.last_lanes;
}

// Adds the bias and the addend to the sums of a tile, and stores them.
template <int kRows, int kVectors>
HWY_INLINE void FinishTile(const Gemm& gemm, const PanelWork& panel,
                           int64_t row, Vector (&sums)[kRows][kVectors]) {
  // Copies, because a vector store may alias anything.
  const PanelWork at = panel;
  const Rows<float> out = {gemm.out[row] + at.column, gemm.out.stride};
  if (gemm.bias != nullptr) {
    RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Vector bias =
          Read(gemm.bias + at.column + v * kLanes, LanesOf<kVectors>(at, v));
      RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) sums[r][v] =
          hn::Add(sums[r][v], bias);
    }
  }
  if (gemm.addend.data != nullptr) {
    RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) {
      const float* addend = gemm.addend[row + r] + at.column;
      RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = hn::Add(
            sums[r][v], Read(addend + v * kLanes, LanesOf<kVectors>(at, v)));
      }
    }
  }
  if (gemm.rectifies) {
    RNNVM_UNROLLED for (auto& row_sums : sums) {
      RNNVM_UNROLLED for (Vector& sum : row_sums) sum = AtLeast(Zeros(), sum);
    }
  }
  RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) {
    RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) {
      Write(sums[r][v], out[r] + v * kLanes, LanesOf<kVectors>(at, v));
    }
  }
}

// A Family has MaxRows(vectors), and the TileFunction Tiles<rows, vectors>.
template <typename Family, int... kIndices>
constexpr auto TileTable(std::integer_sequence<int, kIndices...> /*indices*/) {
  return std::array<TileFunction, sizeof...(kIndices)>{
      Family::template Tiles<std::min(
                                 kIndices % kMaxTileRows + 1,
                                 Family::MaxRows(kIndices / kMaxTileRows + 1)),
                             kIndices / kMaxTileRows + 1>...};
}

// Finishes each panel before the next, so that it is read from memory once.
template <typename Family>
HWY_INLINE void MultiplyInTiles(const Panels& b, const Gemm& gemm,
                                const QuantizedRows* quantized) {
  static constexpr auto kTiles = TileTable<Family>(
      std::make_integer_sequence<int, kPanelVectors * kMaxTileRows>());
  constexpr int kWidth = kPanelVectors * kLanes;
  const int64_t rows = gemm.rows;
  const int64_t panels =
      DivideUp(gemm.columns.last - gemm.columns.first, kWidth);
  for (int64_t i = 0; i < panels; ++i) {
    const int64_t column =
        gemm.columns.first + (gemm.backwards ? panels - 1 - i : i) * kWidth;
    const int64_t width = std::min<int64_t>(kWidth, gemm.columns.last - column);
    const auto vectors = static_cast<int>(DivideUp(width, kLanes));
    PanelWork panel = {&b, quantized, column, width - (vectors - 1) * kLanes};
    const TileFunction* tiles = &kTiles[(vectors - 1) * kMaxTileRows];
    if (rows <= Family::MaxRows(vectors)) {
      tiles[rows - 1](gemm, panel, 0, 1);
      continue;
    }
    if (i + 1 < panels) panel.next_column += gemm.backwards ? -kWidth : kWidth;
    // Near-equal heights, because a short last tile would wait for its loads.
    const int64_t count = DivideUp(rows, Family::MaxRows(vectors));
    const int64_t height = rows / count;
    const int64_t taller = rows % count;
    if (taller != 0) tiles[height](gemm, panel, 0, taller);
    tiles[height - 1](gemm, panel, taller * (height + 1), count - taller);
  }
}

}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // RNNVM_KERNELS_CPU_SIMD_TILES_INL_H_
