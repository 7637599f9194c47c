// Divides an axis of a convolution or a pool into runs of like windows.

#ifndef RNNVM_VM_BACKENDS_CPU_WINDOW_RUNS_H_
#define RNNVM_VM_BACKENDS_CPU_WINDOW_RUNS_H_

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "kernels/cpu/loops.h"
#include "kernels/reference/window.h"

namespace rnnvm::vm::cpu {

// The windows along one axis of the images.
struct Windows {
  // Consecutive windows that have the same taps inside the input.
  struct Run {
    kernels::Interval outputs;
    kernels::Interval taps;
  };

  kernels::Interval TapsOf(int64_t output) const {
    return geometry.TapsInside(output, taps, inputs);
  }

  Run RunFrom(int64_t first) const {
    Run run = {{first, first + 1}, TapsOf(first)};
    // The range of taps moves monotonically, so a galloping search finds the
    // end of the run. Empty ranges occur at both edges, so those are walked
    // singly.
    const bool empty = taps > 0 && run.taps.first == run.taps.last;
    for (int64_t jump = 1; jump > 0;) {
      const int64_t probe = run.outputs.last + jump - 1;
      if (probe < outputs && TapsOf(probe) == run.taps) {
        run.outputs.last = probe + 1;
        if (!empty) jump *= 2;
      } else {
        jump /= 2;
      }
    }
    return run;
  }

  kernels::WindowAxis geometry;
  int64_t taps;
  int64_t inputs;
  int64_t outputs;
  // Where those outputs and taps lie among all of the axis.
  int64_t first_output = 0;
  int64_t output_step = 1;
  int64_t first_tap = 0;
  int64_t tap_step = 1;
};

// All the windows along one axis. A transposed convolution is a plain one for
// each phase of its output, with those of the mirrored taps that meet an input.
struct Phases {
  Windows At(int64_t phase) const {
    if (!transposed) return whole;
    const auto [stride, dilation, pad] = whole.geometry;
    const int64_t shared = std::gcd(stride, dilation);
    const int64_t tap_step = stride / shared;
    const int64_t start = phase + pad - (whole.taps - 1) * dilation;
    int64_t tap = 0;
    while (tap < whole.taps && (start + tap * dilation) % stride != 0) ++tap;
    return {{1, dilation / shared, -(start + tap * dilation) / stride},
            kernels::cpu::DivideUp(whole.taps - tap, tap_step),
            whole.inputs,
            kernels::cpu::DivideUp(whole.outputs - phase, stride),
            phase,
            stride,
            tap,
            tap_step};
  }

  int64_t Stride() const { return transposed ? whole.geometry.stride : 1; }

  template <typename Visit>
  void ForEachRun(const Visit& visit) const {
    for (int64_t phase = 0; phase < std::min(Stride(), whole.outputs);
         ++phase) {
      const Windows windows = At(phase);
      for (Windows::Run run; run.outputs.last < windows.outputs;) {
        run = windows.RunFrom(run.outputs.last);
        visit(windows, run);
      }
    }
  }

  int64_t CountRuns() const {
    int64_t count = 0;
    ForEachRun([&](const Windows&, const Windows::Run&) { ++count; });
    return count;
  }

  Windows whole;
  bool transposed;
};

}  // namespace rnnvm::vm::cpu

#endif  // RNNVM_VM_BACKENDS_CPU_WINDOW_RUNS_H_
