// Rounds a matrix of weights to bytes, with a scale for each column.

#ifndef RNNVM_COMPILER_PASSES_INT8_WEIGHTS_H_
#define RNNVM_COMPILER_PASSES_INT8_WEIGHTS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace rnnvm::passes {

// Row-major, with a row for each input.
struct WeightMatrix {
  size_t rows = 0;
  size_t columns = 0;
  std::vector<float> weights;
};

struct ByteMatrix {
  std::vector<float> levels;  // Whole numbers from -128 to 127.
  std::vector<float> scales;
};

// Both the weights and a row of inputs share one scale among all features, so a
// feature far larger than the others, with weights to match, would round its
// weights and the other inputs away. This divides each row by a power of two
// that evens the rows out, and returns those, for the inputs to be multiplied
// by. It returns none if the rows are even already.
std::vector<float> EqualizeRows(WeightMatrix& matrix);

// With `keeps_signs` no weight becomes zero, so an infinite input saturates a
// gate as it does in floats, where zero would give NaN. That fails if so many
// weights are tiny that it would cost much accuracy.
std::optional<ByteMatrix> RoundToBytes(const WeightMatrix& matrix,
                                       bool keeps_signs);

// The bytes that a framework quantized the matrix to, if it did.
std::optional<ByteMatrix> RecoverBytes(const WeightMatrix& matrix);

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_INT8_WEIGHTS_H_
