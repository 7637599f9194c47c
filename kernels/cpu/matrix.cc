#include "kernels/cpu/matrix.h"

#include <algorithm>
#include <limits>

namespace rnnvm::kernels::cpu {
namespace {

// So many rows of `a` and of the result stay in the cache while the panels
// pass.
constexpr int64_t kBlockRows = 144;

int64_t QuantizedStride(int64_t depth) { return RoundUp(depth, kMaxLanes); }

void MultiplyPanels(const Matrix& b, const Product& product,
                    std::byte* scratch) {
  if (b.encoding == Encoding::kF32)
    return b.routines->multiply_f32(b.panels, product);
  if (b.encoding == Encoding::kF16)
    return b.routines->multiply_f16(b.panels, product);
  const int64_t stride = QuantizedStride(product.depth);
  auto* scales = reinterpret_cast<float*>(scratch + product.rows * stride);
  const QuantizedRows a = {{reinterpret_cast<uint8_t*>(scratch), stride},
                           scales,
                           reinterpret_cast<int32_t*>(scales + product.rows)};
  b.routines->quantize(product, a);
  b.routines->multiply_i8(b.panels, product, a);
}

// Starts the result off with the bias and the addend, if there is either.
bool Prefill(const Product& product) {
  if (product.bias == nullptr && product.addend.data == nullptr) return false;
  const auto [first, last] = product.columns;
  for (int64_t row = 0; row < product.rows; ++row) {
    float* out = product.out[row];
    const float* start =
        product.bias != nullptr ? product.bias : product.addend[row];
    std::copy(start + first, start + last, out + first);
    if (product.bias == nullptr || product.addend.data == nullptr) continue;
    for (int64_t i = first; i < last; ++i) out[i] += product.addend[row][i];
  }
  return true;
}

void MultiplyWithBlas(const Matrix& b, const Product& product) {
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  const int64_t first = product.columns.first;
  const int64_t columns = product.columns.last - first;
  const auto spans = [](int64_t stride, int64_t length) {
    return stride >= length && stride <= kLargest;
  };
  // Rows that overlap or run backwards go one at a time.
  const bool regular = spans(product.a.stride, product.depth) &&
                       spans(product.out.stride, columns) &&
                       product.rows <= kLargest;
  blas::Gemm gemm = {.rows = static_cast<int32_t>(regular ? product.rows : 1),
                     .columns = static_cast<int32_t>(columns),
                     .depth = static_cast<int32_t>(product.depth),
                     .a_stride = static_cast<int32_t>(product.a.stride),
                     .b = reinterpret_cast<const float*>(b.panels.data) +
                          (b.transposed ? first * b.stride : first),
                     .b_stride = static_cast<int32_t>(b.stride),
                     .b_transposed = b.transposed,
                     .out_stride = static_cast<int32_t>(product.out.stride),
                     .accumulate = Prefill(product)};
  for (int64_t row = 0; row < product.rows; row += gemm.rows) {
    gemm.a = product.a[row];
    gemm.out = product.out[row] + first;
    b.gemm(&gemm);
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

void MultiplyBlock(const Matrix& b, const Product& product,
                   const Activation& activation, std::byte* scratch) {
  if (b.encoding == Encoding::kRows) {
    MultiplyWithBlas(b, product);
  } else {
    MultiplyPanels(b, product, scratch);
  }
  if (activation.kind == ActivationKind::kIdentity) return;
  const auto [first, last] = product.columns;
  b.routines->activate(activation,
                       {product.out.data + first, product.out.stride},
                       product.rows, last - first);
}

}  // namespace

size_t Matrix::ScratchBytes(int64_t rows) const {
  if (encoding != Encoding::kI8) return 0;
  return std::min(rows, kBlockRows) *
         (QuantizedStride(panels.depth) + sizeof(float) + sizeof(int32_t));
}

void Multiply(const Matrix& b, const Product& product,
              const Activation& activation, std::byte* scratch,
              Interrupt* interrupt) {
  if (product.rows == 0 || product.columns.first == product.columns.last)
    return;
  const int64_t most_rows =
      b.encoding == Encoding::kRows ? BlasBlockRows(b) : kBlockRows;
  if (product.rows <= most_rows)
    return MultiplyBlock(b, product, activation, scratch);
  const int64_t height =
      DivideUp(product.rows, DivideUp(product.rows, most_rows));
  InterruptPoller poller(interrupt);
  Product block = product;
  for (int64_t row = 0; row < product.rows; row += height) {
    block.rows = std::min(height, product.rows - row);
    block.a.data = product.a[row];
    block.out.data = product.out[row];
    if (product.addend.data != nullptr) block.addend.data = product.addend[row];
    MultiplyBlock(b, block, activation, scratch);
    if (poller.StopsAfter(FlopsOf(block))) return;
  }
}

}  // namespace rnnvm::kernels::cpu
