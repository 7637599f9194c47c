// Rearranges weights into the layouts that the routines read.

#ifndef RNNVM_KERNELS_CPU_PACKING_H_
#define RNNVM_KERNELS_CPU_PACKING_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/routines.h"

namespace rnnvm::kernels::cpu {

// The address and strides of one or more unpacked matrices of one shape.
struct MatrixSource {
  // A vector is one row. Of more than two axes, the last two count.
  static MatrixSource Of(const Tensor& tensor);

  int64_t Depth() const {
    return depth[0].size * depth[1].size * depth[2].size;
  }
  int64_t Columns() const {
    return columns[0].size * columns[1].size * columns[2].size;
  }

  const void* data = nullptr;
  DType dtype = DType::kF32;
  // Rows and columns each run over up to three axes, the innermost first.
  std::array<Axis<1>, 3> depth;
  std::array<Axis<1>, 3> columns;
  Axis<1> matrices;
  const float* scales = nullptr;  // One per column, or null.
  int64_t scale_stride = 0;
};

enum class Encoding : uint8_t {
  kF32,       // Panels.
  kF16,       // Panels.
  kI8,        // Panels, then the scales.
  kWinograd,  // f32 panels of 3x3 filters, with a row for each point and input.
  kRows,      // f32, one whole row after the other.
};

// The encoding that multiplies a source best: as it is stored, unless it is so
// small that floats are faster.
Encoding PanelEncodingOf(const MatrixSource& source);

struct PackedLayout {
  // The columns of the packed matrix: the source's, unless gates pad them.
  int64_t Columns(const MatrixSource& source) const;
  // The distance between the matrices of a source.
  int64_t MatrixBytes(const MatrixSource& source) const;
  Panels PanelsAt(const MatrixSource& source, const std::byte* packed) const;

  Encoding encoding = Encoding::kF32;
  const Routines* routines = nullptr;
  // If not 0, the source has this many gates side by side. Each is padded to
  // whole vectors, and they are interleaved a vector at a time, so that any
  // range of units is one range of columns.
  int gates = 0;
  // Only the GEMV routines use another panel width.
  int panel_vectors = routines == nullptr ? 0 : routines->panel_vectors;
};

// Padding becomes zero.
void Pack(const MatrixSource& source, const PackedLayout& layout,
          std::byte* packed);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_PACKING_H_
