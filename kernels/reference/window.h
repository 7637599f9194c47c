// The geometry of a sliding window along one axis.

#ifndef RNNVM_KERNELS_REFERENCE_WINDOW_H_
#define RNNVM_KERNELS_REFERENCE_WINDOW_H_

#include <cstdint>

#include "schema/operands.h"

namespace rnnvm::kernels {

// The half-open range [first, last).
struct Interval {
  int64_t first = 0;
  int64_t last = 0;

  bool operator==(const Interval&) const = default;
};

// Stride and dilation are positive. Tap k of window i lies at the position
// i * stride - pad + k * dilation.
struct WindowAxis {
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  static WindowAxis Vertical(const Call& call);
  static WindowAxis Horizontal(const Call& call);

  // Those of the `taps` taps of a window that lie in [0, size).
  Interval TapsInside(int64_t window, int64_t taps, int64_t size) const;

  // Where a tap lies. Wraps, so it is exact for the taps inside.
  int64_t Position(int64_t window, int64_t tap) const {
    return static_cast<int64_t>(static_cast<uint64_t>(window) * stride - pad +
                                static_cast<uint64_t>(tap) * dilation);
  }

  // The window in [0, windows) that has this tap at `position`, or -1.
  int64_t WindowWith(int64_t tap, int64_t position, int64_t windows) const;
};

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_WINDOW_H_
