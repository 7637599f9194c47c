#include "kernels/reference/window.h"

#include <algorithm>
#include <cstdint>

namespace rnnvm::kernels {

WindowAxis WindowAxis::Vertical(const Call& call) {
  return {call.scalars[window::kStrideY], call.scalars[window::kDilationY],
          call.scalars[window::kPadTop]};
}

WindowAxis WindowAxis::Horizontal(const Call& call) {
  return {call.scalars[window::kStrideX], call.scalars[window::kDilationX],
          call.scalars[window::kPadLeft]};
}

Interval WindowAxis::TapsInside(int64_t window, int64_t taps,
                                int64_t size) const {
  int64_t start = 0;
  int64_t room = 0;
  // A window that is so far away has no tap inside.
  if (__builtin_mul_overflow(window, stride, &start) ||
      __builtin_sub_overflow(start, pad, &start) ||
      __builtin_sub_overflow(size, start, &room) || room <= 0) {
    return {};
  }
  const int64_t first = start >= 0 ? 0 : -(start + 1) / dilation + 1;
  const int64_t last = std::min(taps, (room - 1) / dilation + 1);
  return first < last ? Interval{first, last} : Interval{};
}

int64_t WindowAxis::WindowWith(int64_t tap, int64_t position,
                               int64_t windows) const {
  int64_t reach = 0;
  int64_t start = 0;
  if (__builtin_mul_overflow(tap, dilation, &reach) ||
      __builtin_add_overflow(position, pad, &start) ||
      __builtin_sub_overflow(start, reach, &start) || start < 0 ||
      start % stride != 0 || start / stride >= windows) {
    return -1;
  }
  return start / stride;
}

}  // namespace rnnvm::kernels
