#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/reference/element.h"
#include "kernels/reference/kernels.h"
#include "kernels/reference/odometer.h"

namespace rnnvm::kernels::reference {
namespace {

// Unsigned for integers, whose sums and products wrap.
template <typename T>
using Accumulator =
    std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <typename T>
T Extreme(const Tensor& in, int64_t start, int kept, bool largest) {
  using Limits = std::numeric_limits<T>;
  const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const T lowest = Limits::has_infinity ? -highest : Limits::lowest();
  T best = largest ? lowest : highest;
  for (Odometer at(in, kept, in.rank); !at.done(); at.Next()) {
    const T value = ElementAt<T>(in, start + at.Offset(in, kept));
    if (std::isnan(value)) return value;
    best = largest ? std::max(best, value) : std::min(best, value);
  }
  return best;
}

template <typename T>
T Total(const Tensor& in, int64_t start, int kept, int64_t kind) {
  Accumulator<T> total = kind == reduce::kProduct ? 1 : 0;
  int64_t count = 0;
  for (Odometer at(in, kept, in.rank); !at.done(); at.Next(), ++count) {
    const T value = ElementAt<T>(in, start + at.Offset(in, kept));
    total = kind == reduce::kProduct ? total * value : total + value;
  }
  if (kind != reduce::kMean) return static_cast<T>(total);
  if (count == 0) return std::numeric_limits<T>::quiet_NaN();  // Or integer 0.
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(total / static_cast<double>(count));
  } else {
    return static_cast<int64_t>(total) / count;
  }
}

template <typename T>
void ReduceAs(const Call& call) {
  const Tensor& out = call.tensors[reduce::kOut];
  const Tensor& in = call.tensors[reduce::kIn];
  const int64_t kind = call.ints[reduce::kKind];
  for (Odometer at(out); !at.done(); at.Next()) {
    ElementAt<T>(out, at.Offset(out)) =
        kind == reduce::kMax || kind == reduce::kMin
            ? Extreme<T>(in, at.Offset(in), out.rank, kind == reduce::kMax)
            : Total<T>(in, at.Offset(in), out.rank, kind);
  }
}

template <typename T>
void CumulativeSumAs(const Call& call) {
  const Tensor& out = call.tensors[cumulative_sum::kOut];
  for (auto at = Odometer::Rows(out); !at.done(); at.Next()) {
    const Row<T> in(call.tensors[cumulative_sum::kIn], at);
    const Row<T> sums(out, at);
    Accumulator<T> sum = 0;
    for (int64_t i = 0; i < in.size(); ++i) {
      sum += in[i];
      sums[i] = static_cast<T>(sum);
    }
  }
}

}  // namespace

Fault Reduce(const Call& call) {
  WithNumericType(call.tensors[reduce::kOut].dtype,
                  [&]<typename T>(T) { ReduceAs<T>(call); });
  return {};
}

Fault CumulativeSum(const Call& call) {
  WithNumericType(call.tensors[cumulative_sum::kOut].dtype,
                  [&]<typename T>(T) { CumulativeSumAs<T>(call); });
  return {};
}

Fault Softmax(const Call& call) {
  const Tensor& out = call.tensors[softmax::kOut];
  const bool logarithm = call.ints[softmax::kLogarithm] != 0;
  for (auto at = Odometer::Rows(out); !at.done(); at.Next()) {
    const Row<float> in(call.tensors[softmax::kIn], at);
    const Row<float> result(out, at);
    double largest = in[0];
    for (int64_t i = 1; i < in.size(); ++i)
      largest = std::max<double>(largest, in[i]);
    double sum = 0;
    for (int64_t i = 0; i < in.size(); ++i) sum += std::exp(in[i] - largest);
    for (int64_t i = 0; i < in.size(); ++i) {
      const double shifted = in[i] - largest;
      result[i] = static_cast<float>(logarithm ? shifted - std::log(sum)
                                               : std::exp(shifted) / sum);
    }
  }
  return {};
}

Fault Normalize(const Call& call) {
  const Tensor& out = call.tensors[normalize::kOut];
  const Tensor& scale = call.tensors[normalize::kScale];
  const Tensor& bias = call.tensors[normalize::kBias];
  for (auto at = Odometer::Rows(out); !at.done(); at.Next()) {
    const Row<float> in(call.tensors[normalize::kIn], at);
    const Row<float> result(out, at);
    const auto count = static_cast<double>(in.size());
    double sum = 0;
    for (int64_t i = 0; i < in.size(); ++i) sum += in[i];
    const double mean = sum / count;
    double squares = 0;
    for (int64_t i = 0; i < in.size(); ++i)
      squares += (in[i] - mean) * (in[i] - mean);
    const double deviation =
        std::sqrt(squares / count + call.floats[normalize::kEpsilon]);
    for (int64_t i = 0; i < in.size(); ++i) {
      double value = (in[i] - mean) / deviation;
      if (scale.present) value *= At(scale, i);
      if (bias.present) value += At(bias, i);
      result[i] = static_cast<float>(value);
    }
  }
  return {};
}

}  // namespace rnnvm::kernels::reference
