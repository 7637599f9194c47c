#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/reference/element.h"
#include "kernels/reference/kernels.h"
#include "kernels/reference/scalar_math.h"
#include "kernels/reference/window.h"

namespace rnnvm::kernels::reference {
namespace {

// out[n, m, y, x] = value(n, m, y, x).
template <typename Value>
void FillImages(const Tensor& out, const Value& value) {
  if (out.Count() == 0) return;
  for (int64_t n = 0; n < out.sizes[0]; ++n) {
    for (int64_t m = 0; m < out.sizes[1]; ++m) {
      for (int64_t y = 0; y < out.sizes[2]; ++y) {
        for (int64_t x = 0; x < out.sizes[3]; ++x) {
          At(out, n, m, y, x) = static_cast<float>(value(n, m, y, x));
        }
      }
    }
  }
}

double Finish(const ConvOperands& op, double sum, int64_t m) {
  return Activate(op.activation, op.bias.present ? sum + At(op.bias, m) : sum);
}

}  // namespace

Fault Conv(const Call& call) {
  const ConvOperands op(call);
  FillImages(op.out, [&](int64_t n, int64_t m, int64_t y, int64_t x) {
    const Interval ys =
        op.rows.TapsInside(y, op.weights.sizes[2], op.in.sizes[2]);
    const Interval xs =
        op.columns.TapsInside(x, op.weights.sizes[3], op.in.sizes[3]);
    const int64_t first = m / op.outputs * op.inputs;
    double sum = 0;
    for (int64_t c = 0; c < op.inputs; ++c) {
      for (int64_t i = ys.first; i < ys.last; ++i) {
        for (int64_t j = xs.first; j < xs.last; ++j) {
          const double input = At(op.in, n, first + c, op.rows.Position(y, i),
                                  op.columns.Position(x, j));
          sum += input * At(op.weights, m, c, i, j);
        }
      }
    }
    return Finish(op, sum, m);
  });
  return {};
}

Fault ConvTranspose(const Call& call) {
  const ConvOperands op(call);
  FillImages(op.out, [&](int64_t n, int64_t m, int64_t y, int64_t x) {
    if (op.weights.Count() == 0) return Finish(op, 0, m);
    const int64_t first = m / op.outputs * op.inputs;
    double sum = 0;
    for (int64_t i = 0; i < op.weights.sizes[2]; ++i) {
      const int64_t in_y = op.rows.WindowWith(i, y, op.in.sizes[2]);
      if (in_y < 0) continue;
      for (int64_t j = 0; j < op.weights.sizes[3]; ++j) {
        const int64_t in_x = op.columns.WindowWith(j, x, op.in.sizes[3]);
        if (in_x < 0) continue;
        for (int64_t c = first; c < first + op.inputs; ++c) {
          const double input = At(op.in, n, c, in_y, in_x);
          sum += input * At(op.weights, c, m % op.outputs, i, j);
        }
      }
    }
    return Finish(op, sum, m);
  });
  return {};
}

Fault Pool(const Call& call) {
  const Tensor& in = call.tensors[pool::kIn];
  const WindowAxis rows = WindowAxis::Vertical(call);
  const WindowAxis columns = WindowAxis::Horizontal(call);
  const bool largest = call.ints[pool::kKind] == pool::kMax;
  const auto pooled = [&](int64_t n, int64_t c, int64_t y, int64_t x) {
    const Interval ys =
        rows.TapsInside(y, call.ints[pool::kHeight], in.sizes[2]);
    const Interval xs =
        columns.TapsInside(x, call.ints[pool::kWidth], in.sizes[3]);
    double result = largest ? -std::numeric_limits<double>::infinity() : 0;
    for (int64_t i = ys.first; i < ys.last && xs.first < xs.last; ++i) {
      for (int64_t j = xs.first; j < xs.last; ++j) {
        const double value =
            At(in, n, c, rows.Position(y, i), columns.Position(x, j));
        if (!largest) {
          result += value;
        } else if (value > result || std::isnan(value)) {
          result = value;
        }
      }
    }
    return result;
  };
  FillImages(call.tensors[pool::kOut], pooled);
  return {};
}

}  // namespace rnnvm::kernels::reference
