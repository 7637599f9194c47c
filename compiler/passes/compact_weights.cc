// --weights: stores matrices as halves, or as bytes with a scale for each
// column.

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "compiler/ir/constants.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace rnnvm::passes {
namespace {

using compiler::WeightType;

struct Compact {
  Value matrix;
  Value scale;
};

Compact Convert(ir::Builder& b, Value matrix, WeightType type) {
  constexpr float kLargestHalf = 65504;
  constexpr float kLargestByte = 127;
  const Tensor tensor = matrix.AsTensor();
  const std::vector<int64_t> sizes = {tensor.sizes[0], tensor.sizes[1]};
  std::vector<float> weights = ir::ReadElements<float>(tensor);
  std::vector<float> scales(sizes[1]);
  for (size_t k = 0; k < weights.size(); ++k) {
    const float size = std::abs(weights[k]);
    if (!std::isfinite(size) ||
        (type == WeightType::kF16 && size > kLargestHalf)) {
      b.Refuse(
          "the weight " + std::to_string(weights[k]) +
          " is out of range for the type of --weights. Use --weights f32.");
      return {};
    }
    float& scale = scales[k % scales.size()];
    scale = std::max(scale, size / kLargestByte);
  }
  const DType stored = type == WeightType::kF16 ? DType::kF16 : DType::kI8;
  for (size_t k = 0; k < weights.size() && stored == DType::kI8; ++k) {
    const float scale = scales[k % scales.size()];
    weights[k] = scale == 0 ? 0
                            : std::clamp(std::nearbyint(weights[k] / scale),
                                         -kLargestByte, kLargestByte);
  }
  std::vector<std::byte> bytes(weights.size() * SizeOf(stored));
  ir::ConvertElements(ir::DenseTensor(weights.data(), DType::kF32, sizes),
                      stored, bytes.data());
  return {
      ir::MakeConstant(b.graph(), DType::kF32, stored, sizes, std::move(bytes)),
      stored == DType::kI8 ? b.Floats({sizes[1]}, scales) : Value()};
}

}  // namespace

absl::Status CompactWeights(ir::Graph& graph, WeightType type) {
  if (type == WeightType::kF32) return absl::OkStatus();
  ir::Builder builder(graph);
  using Sizes = decltype(Tensor::sizes);
  std::map<std::tuple<const void*, Sizes, Sizes>, Compact> done;
  const auto compact = [&](Value& matrix, Value& scale) {
    const Tensor tensor = matrix.AsTensor();
    if (!matrix.is_constant() || tensor.rank != 2 || tensor.Count() == 0)
      return;
    const auto [entry, is_new] =
        done.try_emplace({tensor.data, tensor.sizes, tensor.strides});
    if (is_new) entry->second = Convert(builder, matrix, type);
    matrix = entry->second.matrix;
    scale = entry->second.scale;
  };
  ForEachNode(graph.body, [&](Node& node) {
    builder.SetSource(node.source);
    if (node.Is(Opcode::kMatMul))
      compact(node.operand(matmul::kB), node.operand(matmul::kScale));
    for (int k = 0; k < 3 && node.Is(Opcode::kRecurrence); ++k) {
      compact(node.inputs[recurrence::kW + k],
              node.inputs[recurrence::kWScale + k]);
    }
  });
  if (done.empty()) {
    builder.Warn(
        "--weights changed nothing: the model has no constant matrix "
        "in a recurrent or dense layer");
  }
  return builder.status();
}

}  // namespace rnnvm::passes
