// The primitives that look along whole rows.

#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/reference/scalar_math.h"

namespace rnnvm::kernels::cuda {
namespace {

template <Function kFunction>
struct Join {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return Apply(kFunction, a, b);
  }
};

template <typename T>
struct Reduction {
  // A long sum of floats would drift.
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;

  template <Function kFunction>
  __device__ Total Fold(int64_t row, const Team& team, Total result) const {
    const int64_t start = OffsetOf(in, row, 0, out.rank);
    for (int64_t i = team.rank; i < length; i += team.size) {
      result = Apply(
          kFunction, result,
          Total{ElementAt<T>(in, start + OffsetOf(in, i, out.rank, in.rank))});
    }
    return team.Reduce(result, Join<kFunction>());
  }

  __device__ Total Result(int64_t row, const Team& team) const {
    using Limits = std::numeric_limits<T>;
    constexpr T kHighest =
        Limits::has_infinity ? Limits::infinity() : Limits::max();
    constexpr T kLowest = Limits::has_infinity ? -kHighest : Limits::lowest();
    if (kind == reduce::kMax) return Fold<Function::kMax>(row, team, kLowest);
    if (kind == reduce::kMin) return Fold<Function::kMin>(row, team, kHighest);
    if (kind == reduce::kProduct) return Fold<Function::kMul>(row, team, 1);
    const Total sum = Fold<Function::kAdd>(row, team, 0);
    if (kind == reduce::kSum) return sum;
    return length == 0 ? Limits::quiet_NaN() : sum / static_cast<Total>(length);
  }

  __device__ void operator()(int64_t row, const Team& team) const {
    const auto result = static_cast<T>(Result(row, team));
    if (team.rank == 0) ElementAt<T>(out, OffsetOf(out, row)) = result;
  }

  Tensor out;
  Tensor in;
  int64_t length;
  int64_t kind;
};

// Each round finds the best element after the one that the last round found.
template <typename T>
struct Selection {
  struct Order {
    // The better of two indices, where -1 is none.
    __device__ int64_t operator()(int64_t i, int64_t j) const {
      return j < 0 || (i >= 0 && RanksBefore(row, i, j, largest)) ? i : j;
    }

    Row<T> row;
    bool largest;
  };

  __device__ void operator()(int64_t row, const Team& team) const {
    const Order order = {RowAt<T>(in, row), largest};
    const auto best_values = RowAt<T>(values, row);
    const auto best_indices = RowAt<int64_t>(indices, row);
    for (int64_t k = 0, last = -1; k < best_values.size(); ++k) {
      int64_t best = -1;
      for (int64_t i = team.rank; i < order.row.size(); i += team.size) {
        if (last < 0 || RanksBefore(order.row, last, i, largest))
          best = order(best, i);
      }
      last = team.Reduce(best, order);
      // None is left only if a crafted program lays an output over the input.
      if (team.rank != 0 || last < 0) continue;
      best_values[k] = order.row[last];
      best_indices[k] = last;
    }
  }

  Tensor values;
  Tensor indices;
  Tensor in;
  bool largest;
};

template <typename T>
struct RunningSum {
  __device__ void operator()(int64_t row) const {
    const auto terms = RowAt<T>(in, row);
    const auto sums = RowAt<T>(out, row);
    std::conditional_t<std::is_integral_v<T>, uint64_t, double> sum = 0;
    for (int64_t i = 0; i < terms.size(); ++i) {
      sum += terms[i];
      sums[i] = static_cast<T>(sum);
    }
  }

  Tensor out;
  Tensor in;
};

struct SoftmaxOperation {
  __device__ void operator()(int64_t row, const Team& team) const {
    const auto x = RowAt<float>(in, row);
    const auto result = RowAt<float>(out, row);
    float largest = -INFINITY;
    for (int64_t i = team.rank; i < x.size(); i += team.size)
      largest = Apply(Function::kMax, largest, x[i]);
    largest = team.Reduce(largest, Join<Function::kMax>());
    float sum = 0;
    for (int64_t i = team.rank; i < x.size(); i += team.size)
      sum += expf(x[i] - largest);
    sum = team.Reduce(sum, Join<Function::kAdd>());
    for (int64_t i = team.rank; i < x.size(); i += team.size) {
      result[i] =
          logarithm ? x[i] - largest - logf(sum) : expf(x[i] - largest) / sum;
    }
  }

  Tensor out;
  Tensor in;
  bool logarithm;
};

struct Normalization {
  __device__ void operator()(int64_t row, const Team& team) const {
    const auto x = RowAt<float>(in, row);
    const auto result = RowAt<float>(out, row);
    const auto count = static_cast<float>(x.size());
    // As on the CPU, so that a constant row has an exact mean.
    const float first = x.size() > 0 ? x[0] : 0;
    float sum = 0;
    for (int64_t i = team.rank; i < x.size(); i += team.size)
      sum += x[i] - first;
    const float mean = first + team.Reduce(sum, Join<Function::kAdd>()) / count;
    float squares = 0;
    for (int64_t i = team.rank; i < x.size(); i += team.size)
      squares += (x[i] - mean) * (x[i] - mean);
    const float deviation =
        sqrtf(team.Reduce(squares, Join<Function::kAdd>()) / count + epsilon);
    for (int64_t i = team.rank; i < x.size(); i += team.size) {
      result[i] =
          (x[i] - mean) / deviation * (scale.present ? At(scale, i) : 1) +
          (bias.present ? At(bias, i) : 0);
    }
  }

  Tensor out;
  Tensor in;
  Tensor scale;
  Tensor bias;
  float epsilon;
};

int64_t RowLength(const Tensor& tensor) {
  return tensor.sizes[tensor.rank - 1];
}

}  // namespace

void Reduce(const Call& call, Launcher& launcher) {
  const Tensor& out = call.tensors[reduce::kOut];
  const Tensor& in = call.tensors[reduce::kIn];
  const int64_t length = CountOf(in, out.rank, in.rank);
  const int64_t kind = call.ints[reduce::kKind];
  WithNumericType(out.dtype, [&]<typename T>(T) {
    ForEachRow(launcher, out.Count(), length,
               Reduction<T>{out, in, length, kind});
  });
}

void TopK(const Call& call, Launcher& launcher) {
  const Tensor& values = call.tensors[top_k::kValues];
  const Tensor& indices = call.tensors[top_k::kIndices];
  const Tensor& in = call.tensors[top_k::kIn];
  const bool largest = call.ints[top_k::kLargest] != 0;
  WithNumericType(in.dtype, [&]<typename T>(T) {
    ForEachRow(launcher, RowsOf(values), RowLength(in),
               Selection<T>{values, indices, in, largest});
  });
}

void CumulativeSum(const Call& call, Launcher& launcher) {
  const Tensor& out = call.tensors[cumulative_sum::kOut];
  const Tensor& in = call.tensors[cumulative_sum::kIn];
  WithNumericType(in.dtype, [&]<typename T>(T) {
    ForEach(launcher, RowsOf(out), RunningSum<T>{out, in});
  });
}

void Softmax(const Call& call, Launcher& launcher) {
  const Tensor& out = call.tensors[softmax::kOut];
  ForEachRow(launcher, RowsOf(out), RowLength(out),
             SoftmaxOperation{out, call.tensors[softmax::kIn],
                              call.ints[softmax::kLogarithm] != 0});
}

void Normalize(const Call& call, Launcher& launcher) {
  const Tensor& out = call.tensors[normalize::kOut];
  ForEachRow(launcher, RowsOf(out), RowLength(out),
             Normalization{out, call.tensors[normalize::kIn],
                           call.tensors[normalize::kScale],
                           call.tensors[normalize::kBias],
                           call.floats[normalize::kEpsilon]});
}

}  // namespace rnnvm::kernels::cuda
