#include "compiler/passes/int8_weights.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace rnnvm::passes {
namespace {

constexpr float kLargestByte = 127;

std::vector<float> ColumnOf(const WeightMatrix& matrix, size_t column) {
  std::vector<float> weights(matrix.rows);
  for (size_t row = 0; row < matrix.rows; ++row)
    weights[row] = matrix.weights[row * matrix.columns + column];
  return weights;
}

float LargestSize(std::span<const float> weights) {
  float largest = 0;
  for (const float weight : weights)
    largest = std::max(largest, std::abs(weight));
  return largest;
}

// The largest step that all the weights are multiples of, within the span of a
// byte and its zero point.
std::optional<float> GridStep(std::span<const float> weights) {
  constexpr int kMostSteps = 255;
  constexpr double kRoundingOfFloats = 1e-4;
  const double largest = LargestSize(weights);
  if (largest == 0) return 0;
  for (int steps = 1; steps <= kMostSteps; ++steps) {
    const auto is_on_grid = [&](float weight) {
      const double level = weight / largest * steps;
      return std::abs(level - std::round(level)) <= kRoundingOfFloats;
    };
    if (std::ranges::all_of(weights, is_on_grid))
      return static_cast<float>(largest / steps);
  }
  return std::nullopt;
}

float LevelOf(float weight, float scale) {
  if (scale == 0) return 0;
  return std::clamp(std::nearbyint(weight / scale), -kLargestByte - 1,
                    kLargestByte);
}

}  // namespace

std::vector<float> EqualizeRows(WeightMatrix& matrix) {
  // Trained weights vary this much anyway, and it costs under two bits.
  constexpr float kEven = 3;
  constexpr int kMostDoublings = 40;
  const auto row_of = [&](size_t row) {
    return std::span(matrix.weights)
        .subspan(row * matrix.columns, matrix.columns);
  };
  std::vector<float> sizes(matrix.rows);
  for (size_t row = 0; row < matrix.rows; ++row)
    sizes[row] = LargestSize(row_of(row));
  std::vector<float> used = sizes;
  std::erase(used, 0.0F);
  if (used.empty()) return {};
  const float largest = std::ranges::max(used);
  if (used.size() == sizes.size() && largest <= kEven * std::ranges::min(used))
    return {};
  // Factors of at most 1 cannot make an input overflow.
  std::vector<float> factors(matrix.rows);
  for (size_t row = 0; row < matrix.rows; ++row) {
    const int doublings =
        sizes[row] == 0
            ? kMostDoublings
            : std::min(std::ilogb(largest / sizes[row]), kMostDoublings);
    factors[row] = std::ldexp(1.0F, -doublings);
    for (float& weight : row_of(row)) weight /= factors[row];
  }
  return factors;
}

std::optional<ByteMatrix> RoundToBytes(const WeightMatrix& matrix,
                                       bool keeps_signs) {
  constexpr double kSlightError = 0.02;
  constexpr double kMostGrowth = 1.5;
  ByteMatrix bytes = {matrix.weights};
  for (size_t column = 0; column < matrix.columns; ++column) {
    bytes.scales.push_back(LargestSize(ColumnOf(matrix, column)) /
                           kLargestByte);
  }
  // Sums of squares, in steps.
  double signal = 0;
  double least_error = 0;
  double error = 0;
  for (size_t k = 0; k < bytes.levels.size(); ++k) {
    const float weight = matrix.weights[k];
    const float scale = bytes.scales[k % matrix.columns];
    float& level = bytes.levels[k] = LevelOf(weight, scale);
    if (scale == 0) continue;
    const double exact = weight / scale;
    signal += exact * exact;
    least_error += (level - exact) * (level - exact);
    if (keeps_signs && level == 0 && weight != 0)
      level = std::copysign(1.0F, weight);
    error += (level - exact) * (level - exact);
  }
  if (std::sqrt(error) > std::max(kSlightError * std::sqrt(signal),
                                  kMostGrowth * std::sqrt(least_error)))
    return std::nullopt;
  return bytes;
}

std::optional<ByteMatrix> RecoverBytes(const WeightMatrix& matrix) {
  ByteMatrix bytes = {matrix.weights};
  for (size_t column = 0; column < matrix.columns; ++column) {
    const std::vector<float> weights = ColumnOf(matrix, column);
    const std::optional<float> step = GridStep(weights);
    if (!step) return std::nullopt;
    // Bytes reach one step further down than up, so the sign of the scale can
    // matter. Those with a zero point may reach further, and are rounded anew.
    const auto [low, high] = std::ranges::minmax(weights);
    const float reach = std::max(-low, high);
    const bool fits = reach < (kLargestByte + 1.5F) * *step &&
                      std::min(-low, high) < (kLargestByte + 0.5F) * *step;
    const float scale = fits ? *step : reach / kLargestByte;
    bytes.scales.push_back(high > -low ? -scale : scale);
  }
  for (size_t k = 0; k < bytes.levels.size(); ++k) {
    bytes.levels[k] =
        LevelOf(matrix.weights[k], bytes.scales[k % matrix.columns]);
  }
  return bytes;
}

}  // namespace rnnvm::passes
