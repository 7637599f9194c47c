// Two-dimensional copies of four-byte elements.

#include <cstdint>
#include <cstring>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/moves.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Move Transposed(const Move& move) {
  return {move.columns, move.rows,      move.out_column,
          move.out_row, move.in_column, move.in_row};
}

HWY_INLINE void CopyRows(const Move move, float* out, const float* in) {
  for (int64_t row = 0; row < move.rows; ++row) {
    const float* from = in + row * move.in_row;
    float* to = out + row * move.out_row;
    int64_t i = 0;
    for (; i + kLanes <= move.columns; i += kLanes)
      Write(Read(from + i), to + i);
    if (i < move.columns)
      Write(Read(from + i, move.columns - i), to + i, move.columns - i);
  }
}

HWY_INLINE void FillRows(const Move move, float* out, const float* in) {
  for (int64_t row = 0; row < move.rows; ++row) {
    float element = 0;
    std::memcpy(&element, in + row * move.in_row, sizeof(element));
    float* to = out + row * move.out_row;
    for (int64_t i = 0; i < move.columns; i += kLanes)
      Write(Splat(element), to + i, move.columns - i);
  }
}

void CopyElements(const Move& shape, float* out, const float* in) {
  const Move move = shape.columns < 8 && shape.rows > shape.columns
                        ? Transposed(shape)
                        : shape;
  for (int64_t row = 0; row < move.rows; ++row) {
    const float* from = in + row * move.in_row;
    float* to = out + row * move.out_row;
    RNNVM_UNROLL(4) for (int64_t i = 0; i < move.columns; ++i) {
      std::memcpy(to + i * move.out_column, from + i * move.in_column,
                  sizeof(float));
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
constexpr int kBlock = 4;

HWY_INLINE void TransposeBlock(Rows<float> out, Rows<const float> in) {
  const hn::Full128<float> quad;
  const auto a = hn::LoadU(quad, in[0]);
  const auto b = hn::LoadU(quad, in[1]);
  const auto c = hn::LoadU(quad, in[2]);
  const auto d = hn::LoadU(quad, in[3]);
  const auto low_ac = hn::InterleaveLower(quad, a, c);
  const auto low_bd = hn::InterleaveLower(quad, b, d);
  const auto high_ac = hn::InterleaveUpper(quad, a, c);
  const auto high_bd = hn::InterleaveUpper(quad, b, d);
  hn::StoreU(hn::InterleaveLower(quad, low_ac, low_bd), quad, out[0]);
  hn::StoreU(hn::InterleaveUpper(quad, low_ac, low_bd), quad, out[1]);
  hn::StoreU(hn::InterleaveLower(quad, high_ac, high_bd), quad, out[2]);
  hn::StoreU(hn::InterleaveUpper(quad, high_ac, high_bd), quad, out[3]);
}

// The last block in each direction overlaps the one before it.
void Transpose(const Move move, float* out, const float* in) {
  constexpr int64_t kBand = 64;  // Input rows that stay in the cache.
  for (int64_t band = 0; band < move.columns; band += kBand) {
    const int64_t end = std::min(band + kBand, move.columns);
    for (int64_t i = 0; i < move.rows; i += kBlock) {
      const int64_t row = std::min(i, move.rows - kBlock);
      for (int64_t j = band; j < end; j += kBlock) {
        const int64_t column = std::min(j, move.columns - kBlock);
        TransposeBlock({out + row * move.out_row + column, move.out_row},
                       {in + column * move.in_column + row, move.in_column});
      }
    }
  }
}
#endif

void Copy(const Move& move, float* out, const float* in) {
  if (move.out_column == 1) {
    if (move.in_column == 1) return CopyRows(move, out, in);
    if (move.in_column == 0) return FillRows(move, out, in);
#if HWY_TARGET != HWY_SCALAR
    if (move.in_row == 1 && move.rows >= kBlock && move.columns >= kBlock)
      return Transpose(move, out, in);
#endif
  }
  CopyElements(move, out, in);
}

void InstallMoves(Routines& routines) { routines.move = Copy; }

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallMoves)
#endif
