// The CPU kernels of convolution and pooling, for channels-last outputs.

#ifndef RNNVM_KERNELS_CPU_SLIDING_H_
#define RNNVM_KERNELS_CPU_SLIDING_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/loops.h"
#include "kernels/cpu/matrix.h"
#include "kernels/cpu/packing.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/reference/window.h"

namespace rnnvm::kernels::cpu {

// The weights of a convolution: a matrix for each group.
struct Filters {
  // Packs weights that are not constant, and returns the first matrix.
  Matrix Get(const void* operand, std::byte* scratch) const;

  Matrix matrix;  // Without an address unless the weights are constant.
  int64_t groups = 1;
  int64_t group_bytes = 0;
  MatrixSource source;
  int64_t source_offset = 0;  // From the operand's first element.
  PackedLayout layout;
  Area<std::byte> packed;
};

// A box of outputs whose windows have the same taps inside the input. So the
// padding is never built or multiplied, and no inner loop tests for it.
struct Patch {
  enum Strided : uint8_t { kOut, kIn };

  int64_t out_offset = 0;
  int64_t in_offset = 0;  // Where the first tap lies.
  Axis<2> line;
  Axis<2> lines;
  Axis<2> planes;
  // A dense convolution's GEMM, without addresses. Depthwise convolution and
  // pooling use only its taps and `first_weight_row`.
  Gemm gemm;
};

struct SlidingPlan {
  // Depthwise convolution or pooling; null for a dense convolution.
  void (*windows)(const WindowLine& line) = nullptr;
  bool has_filters = false;
  int64_t channels = 0;      // Output channels per group.
  int64_t group_stride = 0;  // Between the groups of the input.
  Activation activation;
  Team team;
  std::span<const Patch> patches;
  Filters filters;
};

void Run(const SlidingPlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt);

// A transposed convolution with too few output channels to fill a vector. One
// GEMM gives the whole window of each input position, and the windows are then
// added up on the output.
struct SpreadingPlan : ConvOperands {
  static constexpr int64_t kBlockPositions = 48;

  Filters filters;  // [input channels, height * width * output channels].
  Area<float> windows;
};

void Run(const SpreadingPlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_SLIDING_H_
