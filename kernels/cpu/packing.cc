#include "kernels/cpu/packing.h"

#include <algorithm>
#include <cassert>
#include <cstring>

#include "kernels/reference/element.h"

namespace rnnvm::kernels::cpu {
namespace {

constexpr int64_t kCacheLine = 64;

int64_t OffsetOf(const std::array<Axis<1>, 3>& axes, int64_t index) {
  if (index < axes[0].size) return index * axes[0].strides[0];
  int64_t offset = 0;
  for (const Axis<1>& axis : axes) {
    offset += index % axis.size * axis.strides[0];
    index /= axis.size;
  }
  return offset;
}

int64_t PaddedColumns(const MatrixSource& source, const PackedLayout& layout) {
  return RoundUp(layout.Columns(source), layout.routines->lanes);
}

int64_t PackedDepth(const MatrixSource& source, Encoding encoding) {
  return encoding == Encoding::kWinograd
             ? kWinogradPoints * source.depth[0].size
             : source.Depth();
}

// The bytes of one column's weights.
int64_t ColumnBytes(const MatrixSource& source, Encoding encoding) {
  if (encoding == Encoding::kI8) return RoundUp(source.Depth(), kInt8Group);
  return PackedDepth(source, encoding) * (encoding == Encoding::kF16 ? 2 : 4);
}

// The column of the source that a packed column holds, or -1 for padding.
int64_t SourceColumn(const MatrixSource& source, const PackedLayout& layout,
                     int64_t column) {
  if (layout.gates == 0) return column < source.Columns() ? column : -1;
  const int lanes = layout.routines->lanes;
  const int64_t units = source.Columns() / layout.gates;
  const int64_t vector = column / lanes;
  const int64_t unit = vector / layout.gates * lanes + column % lanes;
  return unit < units ? vector % layout.gates * units + unit : -1;
}

// Calls store(k, the address of row k) down the column that starts at `top`.
template <typename Store>
void WalkColumn(const MatrixSource& source, const std::byte* top,
                const Store& store) {
  const int bytes = SizeOf(source.dtype);
  const Axis<1> inner = source.depth[0];
  const int64_t depth = source.Depth();
  for (int64_t k = 0; k < depth; k += inner.size) {
    const std::byte* first = top + OffsetOf(source.depth, k) * bytes;
    for (int64_t i = 0; i < inner.size; ++i)
      store(k + i, first + i * inner.strides[0] * bytes);
  }
}

// G g G' for each input's filter g. The depth runs over inputs, then across,
// then down.
void PackWinogradColumn(const MatrixSource& source, const float* top,
                        Rows<float> to) {
  const auto spread = [](double a, double b, double c) {
    return std::array{a, (a + b + c) / 2, (a - b + c) / 2, c};
  };
  const auto& [inputs, across, down] = source.depth;
  for (int64_t input = 0; input < inputs.size; ++input) {
    std::array<std::array<double, 4>, 3> rows;
    for (int y = 0; y < 3; ++y) {
      const float* g = top + input * inputs.strides[0] + y * down.strides[0];
      rows[y] = spread(g[0], g[across.strides[0]], g[2 * across.strides[0]]);
    }
    for (int x = 0; x < 4; ++x) {
      const auto column = spread(rows[0][x], rows[1][x], rows[2][x]);
      for (int y = 0; y < 4; ++y)
        *to[(4 * y + x) * inputs.size + input] = static_cast<float>(column[y]);
    }
  }
}

// Writes one column of a panel that is `width` wide.
void PackColumn(const MatrixSource& source, const std::byte* top, float scale,
                Encoding encoding, int64_t width, std::byte* to) {
  if (encoding == Encoding::kI8) {
    WalkColumn(source, top, [&](int64_t k, const std::byte* from) {
      to[k / kInt8Group * kInt8Group * width + k % kInt8Group] =
          *from ^ std::byte{kInt8Offset};
    });
  } else if (encoding == Encoding::kWinograd) {
    PackWinogradColumn(source, reinterpret_cast<const float*>(top),
                       {reinterpret_cast<float*>(to), width});
  } else if (encoding == Encoding::kF16) {
    WalkColumn(source, top, [&](int64_t k, const std::byte* from) {
      std::memcpy(to + k * width * 2, from, 2);
    });
  } else if (source.dtype == DType::kF32 && scale == 1) {
    WalkColumn(source, top, [&](int64_t k, const std::byte* from) {
      std::memcpy(to + k * width * 4, from, 4);
    });
  } else {
    WalkColumn(source, top, [&](int64_t k, const std::byte* from) {
      StoreFloat(to + k * width * 4, DType::kF32,
                 LoadFloat(from, source.dtype) * scale);
    });
  }
}

// Whether the SIMD copy can pack the source, a vector of columns at a time.
bool IsPlainMatrix(const MatrixSource& source) {
  return source.dtype == DType::kF32 && source.scales == nullptr &&
         source.Depth() == source.depth[0].size &&
         source.Columns() == source.columns[0].size;
}

void PackMatrix(const MatrixSource& source, const std::byte* matrix,
                const PackedLayout& layout, std::byte* packed) {
  const int64_t columns = PaddedColumns(source, layout);
  const int64_t column_bytes = ColumnBytes(source, layout.encoding);
  const int64_t lane_bytes = layout.encoding == Encoding::kF16 ? 2 : 4;
  const int64_t panel_width =
      layout.encoding == Encoding::kRows
          ? columns
          : layout.routines->lanes * layout.panel_vectors;
  const bool plain = IsPlainMatrix(source);
  const int64_t together = plain ? layout.routines->lanes : 1;
  const int64_t units = source.Columns() / std::max(layout.gates, 1);
  for (int64_t column = 0; column < columns; column += together) {
    const int64_t from = SourceColumn(source, layout, column);
    if (from < 0) continue;
    const int64_t panel = column / panel_width * panel_width;
    const int64_t width = std::min(panel_width, columns - panel);
    const std::byte* top =
        matrix + OffsetOf(source.columns, from) * SizeOf(source.dtype);
    std::byte* to =
        packed + panel * column_bytes + (column - panel) * lane_bytes;
    if (plain) {
      layout.routines->move(
          {source.Depth(), std::min(together, units - from % units), width, 1,
           source.depth[0].strides[0], source.columns[0].strides[0]},
          reinterpret_cast<float*>(to), reinterpret_cast<const float*>(top));
      continue;
    }
    const float scale = source.scales == nullptr
                            ? 1
                            : source.scales[from * source.scale_stride];
    PackColumn(source, top, scale, layout.encoding, width, to);
    if (layout.encoding == Encoding::kI8) {
      std::byte* scales = packed + columns * column_bytes;
      std::memcpy(scales + column * sizeof(scale), &scale, sizeof(scale));
    }
  }
}

}  // namespace

MatrixSource MatrixSource::Of(const Tensor& tensor) {
  MatrixSource source = {.data = tensor.data, .dtype = tensor.dtype};
  const int last = tensor.rank - 1;
  source.columns[0] = {tensor.sizes[last], {tensor.strides[last]}};
  if (last > 0)
    source.depth[0] = {tensor.sizes[last - 1], {tensor.strides[last - 1]}};
  return source;
}

Encoding PanelEncodingOf(const MatrixSource& source) {
  // Beyond this a sum of products of 128 * 127 could overflow 32 bits.
  constexpr int64_t kMaxInt8Depth = 1 << 17;
  // Rounding the activations costs more than it saves below these.
  constexpr int64_t kMinInt8Depth = 32;
  constexpr int64_t kMinCompactWeights = 16 << 10;
  if (source.Depth() * source.Columns() < kMinCompactWeights)
    return Encoding::kF32;
  if (source.dtype == DType::kI8 && source.Depth() >= kMinInt8Depth &&
      source.Depth() <= kMaxInt8Depth)
    return Encoding::kI8;
  return source.dtype == DType::kF16 ? Encoding::kF16 : Encoding::kF32;
}

int64_t PackedLayout::Columns(const MatrixSource& source) const {
  return gates == 0
             ? source.Columns()
             : gates * RoundUp(source.Columns() / gates, routines->lanes);
}

int64_t PackedLayout::MatrixBytes(const MatrixSource& source) const {
  const int64_t extra = encoding == Encoding::kI8 ? sizeof(float) : 0;
  return RoundUp(
      PaddedColumns(source, *this) * (ColumnBytes(source, encoding) + extra),
      kCacheLine);
}

Panels PackedLayout::PanelsAt(const MatrixSource& source,
                              const std::byte* packed) const {
  Panels panels = {packed, PackedDepth(source, encoding), Columns(source)};
  if (encoding == Encoding::kI8 && packed != nullptr) {
    const int64_t columns = PaddedColumns(source, *this);
    panels.scales = reinterpret_cast<const float*>(
        packed + columns * ColumnBytes(source, encoding));
  }
  return panels;
}

void Pack(const MatrixSource& source, const PackedLayout& layout,
          std::byte* packed) {
  assert(layout.gates == 0 || source.Columns() % layout.gates == 0);
  const int64_t bytes = layout.MatrixBytes(source);
  std::memset(packed, 0, bytes * source.matrices.size);
  for (int64_t i = 0; i < source.matrices.size; ++i) {
    const int64_t offset =
        i * source.matrices.strides[0] * SizeOf(source.dtype);
    PackMatrix(source, static_cast<const std::byte*>(source.data) + offset,
               layout, packed + i * bytes);
  }
}

}  // namespace rnnvm::kernels::cpu
