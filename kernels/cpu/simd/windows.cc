// Depthwise convolution, pooling and Winograd's transforms, with a channel in
// each lane.

#include <cstdint>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/windows.cc"
#include <hwy/foreach_target.h>
#include <array>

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

// B' times four values.
HWY_INLINE void ToPoints(Vector& a, Vector& b, Vector& c, Vector& d) {
  const Vector sum = hn::Add(b, c);
  a = hn::Sub(a, c);
  d = hn::Sub(b, d);
  c = hn::Sub(c, b);
  b = sum;
}

void ToWinograd(const std::array<const float*, kWinogradPoints>& in,
                int64_t channels, Rows<float> points) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector d[4][4];
    RNNVM_UNROLLED for (int y = 0; y < 4; ++y) {
      RNNVM_UNROLLED for (int x = 0; x < 4; ++x) d[y][x] =
          Read(in[4 * y + x] + channel, channels - channel);
      ToPoints(d[y][0], d[y][1], d[y][2], d[y][3]);
    }
    RNNVM_UNROLLED for (int x = 0; x < 4; ++x) {
      ToPoints(d[0][x], d[1][x], d[2][x], d[3][x]);
      RNNVM_UNROLLED for (int y = 0; y < 4; ++y)
          Write(d[y][x], points[4 * y + x] + channel);
    }
  }
}

// Row `row` of A' times four points.
HWY_INLINE Vector FromPoints(int row, const Vector (&m)[4]) {
  return row == 0 ? hn::Add(hn::Add(m[1], m[2]), m[0])
                  : hn::Sub(hn::Sub(m[1], m[2]), m[3]);
}

bool FromWinograd(Rows<const float> points, int64_t channels, const float* bias,
                  const std::array<float*, 4>& out) {
  Vector poison = Zeros();
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t count = channels - channel;
    const Vector shift =
        bias != nullptr ? Read(bias + channel, count) : Zeros();
    Vector rows[2][4];
    RNNVM_UNROLLED for (int x = 0; x < 4; ++x) {
      Vector column[4];
      RNNVM_UNROLLED for (int y = 0; y < 4; ++y) column[y] =
          Read(points[4 * y + x] + channel);
      RNNVM_UNROLLED for (int y = 0; y < 2; ++y) rows[y][x] =
          FromPoints(y, column);
    }
    RNNVM_UNROLLED for (int i = 0; i < 4; ++i) {
      const Vector sum = FromPoints(i % 2, rows[i / 2]);
      poison = hn::Or(poison, hn::Sub(sum, sum));
      Write(hn::Add(sum, shift), out[i] + channel, count);
    }
  }
  return hn::AllTrue(kFloats, hn::Eq(poison, Zeros()));
}

void InstallWindows(Routines& routines) {
  routines.to_winograd = ToWinograd;
  routines.from_winograd = FromWinograd;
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
