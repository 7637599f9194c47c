// The geometry of a sliding window along one axis.

#ifndef RNNVM_KERNELS_REFERENCE_WINDOW_H_
#define RNNVM_KERNELS_REFERENCE_WINDOW_H_

#include <algorithm>
#include <cstdint>

#include "schema/operands.h"

namespace rnnvm::kernels {

// The half-open range [first, last).
struct Interval {
  int64_t first = 0;
  int64_t last = 0;

  bool operator==(const Interval&) const = default;
};

// Tap k of window i lies at the position i * stride - pad + k * dilation.
// Stride and dilation are positive, and the shape rules keep them, the padding
// and all sizes within 32 bits, so none of this overflows. CUDA kernels use it
// too.
struct WindowAxis {
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  static WindowAxis Vertical(const Call& call) {
    return {call.scalars[window::kStrideY], call.scalars[window::kDilationY],
            call.scalars[window::kPadTop]};
  }
  static WindowAxis Horizontal(const Call& call) {
    return {call.scalars[window::kStrideX], call.scalars[window::kDilationX],
            call.scalars[window::kPadLeft]};
  }

  constexpr int64_t Position(int64_t window, int64_t tap) const {
    return window * stride - pad + tap * dilation;
  }

  // Those of the `taps` taps of a window that lie in [0, size).
  constexpr Interval TapsInside(int64_t window, int64_t taps,
                                int64_t size) const {
    const int64_t start = Position(window, 0);
    if (start >= size) return {};
    const int64_t first = start >= 0 ? 0 : -(start + 1) / dilation + 1;
    const int64_t last = std::min(taps, (size - start - 1) / dilation + 1);
    return first < last ? Interval{first, last} : Interval{};
  }

  // The window in [0, windows) that has this tap at `position`, or -1.
  constexpr int64_t WindowWith(int64_t tap, int64_t position,
                               int64_t windows) const {
    const int64_t start = position + pad - tap * dilation;
    const bool exists =
        start >= 0 && start % stride == 0 && start / stride < windows;
    return exists ? start / stride : -1;
  }
};

// The operands of Conv and ConvTranspose.
struct ConvOperands {
  ConvOperands() = default;
  explicit ConvOperands(const Call& call)
      : out(call.tensors[conv::kOut]),
        in(call.tensors[conv::kIn]),
        weights(call.tensors[conv::kWeights]),
        bias(call.tensors[conv::kBias]),
        activation(call.ActivationAt(conv::kActivation, conv::kAlpha)),
        rows(WindowAxis::Vertical(call)),
        columns(WindowAxis::Horizontal(call)),
        inputs(in.sizes[1] / call.ints[conv::kGroups]),
        outputs(out.sizes[1] / call.ints[conv::kGroups]) {}

  Tensor out;
  Tensor in;
  Tensor weights;
  Tensor bias;
  Activation activation;
  WindowAxis rows;
  WindowAxis columns;
  int64_t inputs = 0;  // Channels in each group.
  int64_t outputs = 0;
};

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_WINDOW_H_
