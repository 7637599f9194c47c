#include "kernels/cpu/matrix.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <limits>

namespace rnnvm::kernels::cpu {
namespace {

// This many rows of `a` and of the result stay cached while the panels stream
// by.
constexpr int64_t kBlockRows = 144;

int64_t QuantizedStride(int64_t depth) { return RoundUp(depth, kMaxLanes); }

// Adds the terms of a row's infinite inputs. They decide each of its sums, so
// the others are not missed.
void AddInfiniteTerms(const Matrix& b, const Gemm& gemm, int64_t row) {
  const int64_t padded = RoundUp(b.panels.columns, b.routines->lanes);
  const int64_t depth = RoundUp(gemm.depth, kInt8Group);
  const auto [first, last] = gemm.columns;
  for (int64_t k = 0; k < gemm.depth; ++k) {
    const float x = gemm.a[row][k];
    if (std::isfinite(x)) continue;
    for (int64_t panel = first; panel < last; panel += b.PanelWidth()) {
      const int64_t width = std::min(b.PanelWidth(), padded - panel);
      const std::byte* weight = b.panels.data + panel * depth +
                                (k - k % kInt8Group) * width + k % kInt8Group;
      for (int64_t column = panel; column < std::min(panel + width, last);
           ++column, weight += kInt8Group) {
        const auto level =
            static_cast<int8_t>(*weight ^ std::byte{kInt8Offset});
        gemm.out[row][column] +=
            x * (static_cast<float>(level) * b.panels.scales[column]);
      }
    }
    if (std::isnan(x)) return;
  }
}

void MultiplyPanels(const Matrix& b, const Gemm& gemm, std::byte* scratch) {
  if (b.encoding == Encoding::kF32)
    return b.routines->multiply_f32(b.panels, gemm);
  if (b.encoding == Encoding::kF16)
    return b.routines->multiply_f16(b.panels, gemm);
  const int64_t stride = QuantizedStride(gemm.depth);
  auto* scales = reinterpret_cast<float*>(scratch + gemm.rows * stride);
  const QuantizedRows a = {{reinterpret_cast<int8_t*>(scratch), stride},
                           scales,
                           reinterpret_cast<int32_t*>(scales + gemm.rows)};
  const bool is_finite = b.routines->quantize(gemm, a);
  b.routines->multiply_i8(b.panels, gemm, a);
  for (int64_t row = 0; !is_finite && row < gemm.rows; ++row) {
    if (scales[row] == 0) AddInfiniteTerms(b, gemm, row);
  }
}

// Starts the result off with the bias and the addend, if there is either.
bool Prefill(const Gemm& gemm) {
  if (gemm.bias == nullptr && gemm.addend.data == nullptr) return false;
  const auto [first, last] = gemm.columns;
  for (int64_t row = 0; row < gemm.rows; ++row) {
    float* out = gemm.out[row];
    const float* start = gemm.bias != nullptr ? gemm.bias : gemm.addend[row];
    std::copy(start + first, start + last, out + first);
    if (gemm.bias == nullptr || gemm.addend.data == nullptr) continue;
    for (int64_t i = first; i < last; ++i) out[i] += gemm.addend[row][i];
  }
  return true;
}

void MultiplyWithBlas(const Matrix& b, const Gemm& gemm) {
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  const int64_t first = gemm.columns.first;
  const int64_t columns = gemm.columns.last - first;
  const auto spans = [](int64_t stride, int64_t length) {
    return stride >= length && stride <= kLargest;
  };
  // Rows that overlap or run backwards go one at a time.
  const bool regular = spans(gemm.a.stride, gemm.depth) &&
                       spans(gemm.out.stride, columns) && gemm.rows <= kLargest;
  blas::Gemm call = {
      .rows = static_cast<int32_t>(regular ? gemm.rows : 1),
      .columns = static_cast<int32_t>(columns),
      .depth = static_cast<int32_t>(gemm.depth),
      .a_stride = static_cast<int32_t>(gemm.a.stride),
      .b = b.floats() + (b.transposed ? first * b.stride : first),
      .b_stride = static_cast<int32_t>(b.stride),
      .b_transposed = b.transposed,
      .out_stride = static_cast<int32_t>(gemm.out.stride),
      .accumulate = Prefill(gemm)};
  for (int64_t row = 0; row < gemm.rows; row += call.rows) {
    call.a = gemm.a[row];
    call.out = gemm.out[row] + first;
    b.sgemm(&call);
  }
}

// OpenBLAS packs b anew for each block and cannot be interrupted within one, so
// a block is about a second of work.
int64_t BlasBlockRows(const Matrix& b) {
  constexpr int64_t kMultiplyAdds = int64_t{1} << 35;
  return std::max(
      kBlockRows,
      kMultiplyAdds / std::max<int64_t>(1, b.panels.depth * b.panels.columns));
}

void MultiplyBlock(const Matrix& b, const Gemm& gemm,
                   const Activation& activation, std::byte* scratch) {
  if (b.encoding == Encoding::kRows) {
    MultiplyWithBlas(b, gemm);
  } else if (activation.kind == ActivationKind::kRelu &&
             b.encoding != Encoding::kI8) {
    Gemm rectified = gemm;
    rectified.rectifies = true;
    return MultiplyPanels(b, rectified, scratch);
  } else {
    MultiplyPanels(b, gemm, scratch);
  }
  if (activation.kind == ActivationKind::kIdentity) return;
  const auto [first, last] = gemm.columns;
  b.routines->activate(activation, {gemm.out.data + first, gemm.out.stride},
                       gemm.rows, last - first);
}

}  // namespace

int64_t Matrix::ScratchBytes(int64_t rows) const {
  if (encoding != Encoding::kI8) return 0;
  return std::min(rows, kBlockRows) *
         (QuantizedStride(panels.depth) + sizeof(float) + sizeof(int32_t));
}

void Multiply(const Matrix& b, const Gemm& gemm, const Activation& activation,
              std::byte* scratch, Interrupt* interrupt) {
  if (gemm.rows == 0 || gemm.columns.first == gemm.columns.last) return;
  assert(b.panels.data != nullptr && gemm.columns.last <= b.panels.columns);
  assert(b.encoding != Encoding::kRows || b.sgemm != nullptr);
  assert(gemm.a_depth_stride == 1 || gemm.depth == 1 ||
         b.encoding == Encoding::kF32 || b.encoding == Encoding::kF16);
  const int64_t most_rows =
      b.encoding == Encoding::kRows ? BlasBlockRows(b) : kBlockRows;
  if (gemm.rows <= most_rows)
    return MultiplyBlock(b, gemm, activation, scratch);
  const int64_t height = DivideUp(gemm.rows, DivideUp(gemm.rows, most_rows));
  InterruptPoller poller(interrupt);
  for (int64_t row = 0; row < gemm.rows; row += height) {
    Gemm block = gemm;
    block.Narrow({row, std::min(row + height, gemm.rows)});
    MultiplyBlock(b, block, activation, scratch);
    if (poller.StopsAfter(FlopsOf(block))) return;
  }
}

}  // namespace rnnvm::kernels::cpu
