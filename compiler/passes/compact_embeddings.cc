#include "compiler/passes/compact_embeddings.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "compiler/ir/constants.h"
#include "kernels/reference/half.h"

namespace rnnvm::passes {

// Goes row by row, since a table may take most of the memory.
EmbeddingCompactor::Table EmbeddingCompactor::Convert(ir::Builder& b,
                                                      const Tensor& table,
                                                      bool as_bytes) {
  constexpr float kLargestLevel = 127;
  const int64_t rows = table.sizes[0];
  const int64_t columns = table.sizes[1];
  const DType stored = as_bytes ? DType::kI8 : DType::kF16;
  std::vector<std::byte> bytes(table.Count() * SizeOf(stored));
  std::vector<float> scales;
  std::byte* out = bytes.data();
  for (int64_t row = 0; row < rows; ++row) {
    b.graph().poll_interrupt();
    const float* first =
        static_cast<const float*>(table.data) + row * table.strides[0];
    float largest = 0;
    for (int64_t k = 0; k < columns; ++k) {
      const float size = std::abs(first[k * table.strides[1]]);
      if (!std::isfinite(size) || (!as_bytes && size > kLargestHalf)) return {};
      largest = std::max(largest, size);
    }
    const float scale = scales.emplace_back(largest / kLargestLevel);
    for (int64_t k = 0; k < columns; ++k, out += SizeOf(stored)) {
      const float weight = first[k * table.strides[1]];
      if (as_bytes) {
        const float level = scale == 0 ? 0 : std::nearbyint(weight / scale);
        *out = static_cast<std::byte>(static_cast<int8_t>(
            std::clamp(level, -kLargestLevel, kLargestLevel)));
      } else {
        const auto half = kernels::FloatToHalf(weight);
        std::memcpy(out, &half, sizeof half);
      }
    }
  }
  return {ir::MakeConstant(b.graph(), as_bytes ? stored : DType::kF32, stored,
                           {rows, columns}, std::move(bytes)),
          as_bytes ? b.Floats({rows, 1}, scales) : Value()};
}

void EmbeddingCompactor::Visit(Node& gather, compiler::WeightType type,
                               Rewriter& rewriter) {
  ir::Builder& b = rewriter.builder();
  const bool as_bytes = type == compiler::WeightType::kInt8;
  const Tensor given = gather.operand(gather::kData).AsTensor();
  const auto [entry, is_new] =
      done_.try_emplace({given.data, given.sizes, given.strides, as_bytes});
  if (is_new) entry->second = Convert(b, given, as_bytes);
  const Table& table = entry->second;
  if (!table.rows)
    return b.Warn(
        "'" + gather.layer +
        "' keeps f32 weights: one is out of range for the smaller type");
  if (!as_bytes) {
    gather.operand(gather::kData) = table.rows;
    return;
  }
  const Value indices = gather.operand(gather::kIndices);
  const Value levels = b.GatherNd(table.rows, indices);
  const Value result =
      b.Mul(b.Cast(levels, DType::kF32), b.GatherNd(table.scales, indices));
  for (const Value value : {levels, result}) {
    if (value.node() != nullptr) value.node()->layer = gather.layer;
  }
  rewriter.Replace(gather.outputs[0], result);
}

}  // namespace rnnvm::passes
