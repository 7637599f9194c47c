// Depthwise convolution and pooling, with a channel in each lane.

#include <cstdint>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/windows.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

enum class Operation : uint8_t { kWeigh, kMax, kSum };

// Several positions at once share each weight and the loops over the taps.
template <Operation kOperation, int kPositions>
HWY_INLINE void Windows(const WindowLine& line, int64_t position,
                        int64_t channel, int64_t count) {
  Vector start = kOperation == Operation::kMax ? Splat(-kInfinity) : Zeros();
  if (line.bias != nullptr) start = Read(line.bias + channel, count);
  Vector results[kPositions];
  RNNVM_UNROLLED for (Vector& result : results) result = start;
  for (int64_t i = 0; i < line.outer.count; ++i) {
    for (int64_t j = 0; j < line.inner.count; ++j) {
      const int64_t tap =
          channel + i * line.outer.input_stride + j * line.inner.input_stride;
      Vector weight = Zeros();
      if constexpr (kOperation == Operation::kWeigh) {
        weight = Read(line.weights + channel + i * line.outer.weight_stride +
                      j * line.inner.weight_stride);
      }
      RNNVM_UNROLLED for (int p = 0; p < kPositions; ++p) {
        const Vector x = Read(line.in[position + p] + tap, count);
        switch (kOperation) {
          case Operation::kWeigh:
            results[p] = hn::MulAdd(x, weight, results[p]);
            break;
          case Operation::kMax:
            results[p] = Larger(x, results[p]);
            break;
          case Operation::kSum:
            results[p] = hn::Add(x, results[p]);
            break;
        }
      }
    }
  }
  RNNVM_UNROLLED for (int p = 0; p < kPositions; ++p)
      Write(results[p], line.out[position + p] + channel, count);
}

template <Operation kOperation, int kPositions>
HWY_INLINE void AllChannels(const WindowLine& line, int64_t position) {
  int64_t channel = 0;
  for (; channel + kLanes <= line.channels; channel += kLanes) {
    Windows<kOperation, kPositions>(line, position, channel, kLanes);
  }
  if (channel < line.channels)
    Windows<kOperation, kPositions>(line, position, channel,
                                    line.channels - channel);
}

template <Operation kOperation>
void Line(const WindowLine& shared) {
  constexpr int kTogether = 4;
  const WindowLine line = shared;  // A copy, which stores cannot alias.
  int64_t position = 0;
  for (; position + kTogether <= line.positions; position += kTogether)
    AllChannels<kOperation, kTogether>(line, position);
  for (; position < line.positions; ++position)
    AllChannels<kOperation, 1>(line, position);
}

void Install(Routines& routines) {
  routines.depthwise = Line<Operation::kWeigh>;
  routines.max_pool = Line<Operation::kMax>;
  routines.sum_pool = Line<Operation::kSum>;
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallWindows)
#endif
