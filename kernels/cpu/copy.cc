#include "kernels/cpu/copy.h"

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstring>

namespace rnnvm::kernels::cpu {
namespace {

enum Operand : uint8_t { kOut, kIn };

template <int kBytes>
void MoveNarrow(const Move move, std::byte* out, const std::byte* in) {
  for (int64_t row = 0; row < move.rows; ++row) {
    std::byte* to = out + row * move.out_row * kBytes;
    const std::byte* from = in + row * move.in_row * kBytes;
    if (move.out_column == 1 && move.in_column == 1) {
      std::memmove(to, from, move.columns * kBytes);
      continue;
    }
    for (int64_t i = 0; i < move.columns; ++i) {
      std::memmove(to + i * move.out_column * kBytes,
                   from + i * move.in_column * kBytes, kBytes);
    }
  }
}

}  // namespace

Copier::Copier(const Routines& routines, const Tensor& out, const Tensor& in,
               int rank)
    : move_(routines.move), word_bytes_(std::min(SizeOf(out.dtype), 4)) {
  assert(out.dtype == in.dtype && rank <= std::min(out.rank, in.rank));
  const int words = SizeOf(out.dtype) / word_bytes_;
  outer_.Add({words, {1, 1}});
  for (int i = 1; i <= rank; ++i) {
    if (out.sizes[out.rank - i] == 1) continue;
    outer_.Add(
        {out.sizes[out.rank - i],
         {out.strides[out.rank - i] * words, in.strides[in.rank - i] * words}});
  }
  outer_.Coalesce();
  const Axis<2> columns = outer_.rank > 0 ? outer_.Take(0) : Axis<2>{1, {1, 1}};
  // For a transposition, the rows are what is contiguous in the input.
  const int contiguous = columns.strides[kIn] == 1 ? -1 : outer_.Find(kIn, 1);
  constexpr int64_t kFewRows = 4;
  const int nearest = outer_.axes[0].size < kFewRows ? outer_.Longest() : 0;
  const Axis<2> rows = outer_.Take(contiguous >= 0 ? contiguous : nearest);
  shape_ = {rows.size,          columns.size,
            rows.strides[kOut], columns.strides[kOut],
            rows.strides[kIn],  columns.strides[kIn]};
  simple_ = outer_.rank == 0 && word_bytes_ == 4;
}

void Copier::CopyInLoops(void* out, const void* in) const {
  Cursor at(outer_);
  do {
    std::byte* to = static_cast<std::byte*>(out) + at[kOut] * word_bytes_;
    const std::byte* from =
        static_cast<const std::byte*>(in) + at[kIn] * word_bytes_;
    if (word_bytes_ == 4) {
      move_(shape_, reinterpret_cast<float*>(to),
            reinterpret_cast<const float*>(from));
    } else if (word_bytes_ == 2) {
      MoveNarrow<2>(shape_, to, from);
    } else {
      MoveNarrow<1>(shape_, to, from);
    }
  } while (at.Next());
}

}  // namespace rnnvm::kernels::cpu
