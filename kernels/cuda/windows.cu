// Convolution and pooling, with a thread for each output.

#include <cstdint>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/reference/scalar_math.h"
#include "kernels/reference/window.h"

namespace rnnvm::kernels::cuda {
namespace {

// The channel is innermost, as the compiler lays these outputs out.
struct Pixel {
  __device__ Pixel(const Tensor& out, int64_t i)
      : channel(i % out.sizes[1]),
        x(i / out.sizes[1] % out.sizes[3]),
        y(i / (out.sizes[1] * out.sizes[3]) % out.sizes[2]),
        image(i / (out.sizes[1] * out.sizes[3] * out.sizes[2])) {}

  int64_t channel;
  int64_t x;
  int64_t y;
  int64_t image;
};

template <bool kTransposed>
struct Convolution : ConvOperands {
  using ConvOperands::ConvOperands;

  // The sum over the channels of a group, for tap (i, j) at the input (y, x).
  __device__ float Tap(const Pixel& at, int64_t i, int64_t j, int64_t y,
                       int64_t x) const {
    const int64_t first = at.channel / outputs * inputs;
    const float* input = &At(in, at.image, first, y, x);
    const float* weight = kTransposed
                              ? &At(weights, first, at.channel % outputs, i, j)
                              : &At(weights, at.channel, 0, i, j);
    float sum = 0;
    for (int64_t c = 0; c < inputs; ++c)
      sum += input[c * in.strides[1]] *
             weight[c * weights.strides[kTransposed ? 0 : 1]];
    return sum;
  }

  __device__ float Sum(const Pixel& at) const {
    float sum = 0;
    if constexpr (kTransposed) {
      for (int64_t i = 0; i < weights.sizes[2]; ++i) {
        const int64_t y = rows.WindowWith(i, at.y, in.sizes[2]);
        for (int64_t j = 0; j < weights.sizes[3] && y >= 0; ++j) {
          const int64_t x = columns.WindowWith(j, at.x, in.sizes[3]);
          if (x >= 0) sum += Tap(at, i, j, y, x);
        }
      }
    } else {
      const Interval ys = rows.TapsInside(at.y, weights.sizes[2], in.sizes[2]);
      const Interval xs =
          columns.TapsInside(at.x, weights.sizes[3], in.sizes[3]);
      for (int64_t i = ys.first; i < ys.last; ++i) {
        for (int64_t j = xs.first; j < xs.last; ++j)
          sum +=
              Tap(at, i, j, rows.Position(at.y, i), columns.Position(at.x, j));
      }
    }
    return sum;
  }

  __device__ void operator()(int64_t index) const {
    const Pixel at(out, index);
    const float sum =
        (inputs > 0 ? Sum(at) : 0) + (bias.present ? At(bias, at.channel) : 0);
    At(out, at.image, at.channel, at.y, at.x) = Activate(activation, sum);
  }
};

struct Pooling {
  __device__ void operator()(int64_t index) const {
    const Pixel at(out, index);
    const Interval ys = rows.TapsInside(at.y, height, in.sizes[2]);
    const Interval xs = columns.TapsInside(at.x, width, in.sizes[3]);
    float result = largest ? -INFINITY : 0;
    for (int64_t i = ys.first; i < ys.last; ++i) {
      for (int64_t j = xs.first; j < xs.last; ++j) {
        const float value = At(in, at.image, at.channel, rows.Position(at.y, i),
                               columns.Position(at.x, j));
        result = largest
                     ? scalar::ApplyCommon(Function::kMax, result, value, 0.0F)
                     : result + value;
      }
    }
    At(out, at.image, at.channel, at.y, at.x) = result;
  }

  Tensor out;
  Tensor in;
  WindowAxis rows;
  WindowAxis columns;
  int64_t height;
  int64_t width;
  bool largest;
};

}  // namespace

void Conv(const Call& call, Launcher& launcher) {
  ForEach(launcher, call.tensors[conv::kOut].Count(), Convolution<false>(call));
}

void ConvTranspose(const Call& call, Launcher& launcher) {
  ForEach(launcher, call.tensors[conv::kOut].Count(), Convolution<true>(call));
}

void Pool(const Call& call, Launcher& launcher) {
  const Tensor& out = call.tensors[pool::kOut];
  ForEach(
      launcher, out.Count(),
      Pooling{out, call.tensors[pool::kIn], WindowAxis::Vertical(call),
              WindowAxis::Horizontal(call), call.ints[pool::kHeight],
              call.ints[pool::kWidth], call.ints[pool::kKind] == pool::kMax});
}

}  // namespace rnnvm::kernels::cuda
