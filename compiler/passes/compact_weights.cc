// --weights: stores matrices as halves, or as bytes with a scale for each
// column.

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "compiler/ir/constants.h"
#include "compiler/passes/compact_embeddings.h"
#include "compiler/passes/int8_weights.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"
#include "compiler/passes/weight_types.h"
#include "kernels/reference/half.h"

namespace rnnvm::passes {
namespace {

using compiler::WeightType;

struct Compact {
  Value matrix;
  Value scale;
  Value input_factors;
};

// What is known of the values that a matrix multiplies.
enum class Inputs : uint8_t {
  kAny,
  kOfLayer,  // The outputs of a recurrent layer, which are finite.
  kState,    // A layer's own state, which no other node sees.
};

Inputs KindOfInputs(Value x) {
  while (ir::IsAlias(x.node())) x = x.node()->inputs[0];
  const auto is_layer = [](Value part) {
    while (part.node() != nullptr && part.node()->op == Op::kView)
      part = part.node()->inputs[0];
    return part.node() != nullptr && part.node()->Is(Opcode::kRecurrence);
  };
  const bool joins = x.node() != nullptr && x.node()->op == Op::kConcat;
  return (joins ? std::ranges::all_of(x.node()->inputs, is_layer) : is_layer(x))
             ? Inputs::kOfLayer
             : Inputs::kAny;
}

class Compactor {
 public:
  void Visit(Node& node, WeightType type, ir::Builder& b) {
    type_ = type;
    if (node.Is(Opcode::kMatMul)) {
      Apply(b, &node.operand(matmul::kA), node.operand(matmul::kB),
            node.operand(matmul::kScale));
    }
    for (int k = 0; k < 3 && node.Is(Opcode::kRecurrence); ++k) {
      Apply(b, k == 0 ? &node.inputs[recurrence::kX] : nullptr,
            node.inputs[recurrence::kW + k],
            node.inputs[recurrence::kWScale + k]);
    }
  }

 private:
  using Sizes = decltype(Tensor::sizes);

  void Apply(ir::Builder& b, Value* x, Value& matrix, Value& scale) {
    const Tensor tensor = matrix.AsTensor();
    if (!matrix.is_constant() || tensor.rank != 2 || tensor.Count() == 0)
      return;
    Inputs inputs = x != nullptr ? KindOfInputs(*x) : Inputs::kState;
    if (type_ != WeightType::kInt8) inputs = Inputs::kAny;
    const auto [entry, is_new] = done_.try_emplace(
        {tensor.data, tensor.sizes, tensor.strides, inputs, type_});
    if (is_new) entry->second = Convert(b, matrix, inputs);
    const Compact& compact = entry->second;
    matrix = compact.matrix;
    scale = compact.scale;
    if (x != nullptr && compact.input_factors)
      *x = b.Mul(*x, compact.input_factors);
  }

  Compact Convert(ir::Builder& b, Value value, Inputs inputs) const {
    const Tensor tensor = value.AsTensor();
    WeightMatrix matrix = {static_cast<size_t>(tensor.sizes[0]),
                           static_cast<size_t>(tensor.sizes[1]),
                           ir::ReadElements<float>(tensor)};
    const auto stored_as = [&](DType stored, const std::vector<float>& floats) {
      const std::vector<int64_t> sizes = {tensor.sizes[0], tensor.sizes[1]};
      std::vector<std::byte> bytes(floats.size() * SizeOf(stored));
      ir::ConvertElements(ir::DenseTensor(floats.data(), DType::kF32, sizes),
                          stored, bytes.data());
      return ir::MakeConstant(b.graph(), DType::kF32, stored, sizes,
                              std::move(bytes));
    };
    const auto as_bytes = [&](const ByteMatrix& bytes) {
      return Compact{stored_as(DType::kI8, bytes.levels),
                     b.Floats({tensor.sizes[1]}, bytes.scales)};
    };
    const auto odd = std::ranges::find_if(matrix.weights, [&](float weight) {
      return !std::isfinite(weight) ||
             (type_ == WeightType::kF16 && std::abs(weight) > kLargestHalf);
    });
    if (odd != matrix.weights.end()) {
      if (type_ == WeightType::kAuto) return {value};
      return {b.Refuse(
          "the weight " + std::to_string(*odd) +
          " is out of range for the type of --weights. Use --weights f32.")};
    }
    if (type_ == WeightType::kF16) {
      // As with bytes, zero would turn an infinite input into NaN.
      constexpr float kSmallestHalf = 0x1p-24F;
      for (float& weight : matrix.weights) {
        if (weight != 0 && std::abs(weight) < kSmallestHalf)
          weight = std::copysign(kSmallestHalf, weight);
      }
      return {stored_as(DType::kF16, matrix.weights)};
    }
    if (b.graph().is_quantized) {
      if (const auto bytes = RecoverBytes(matrix)) return as_bytes(*bytes);
    }
    if (type_ == WeightType::kAuto) {
      const bool are_halves = std::ranges::all_of(matrix.weights, [](float x) {
        return kernels::HalfToFloat(kernels::FloatToHalf(x)) == x;
      });
      return {are_halves ? stored_as(DType::kF16, matrix.weights) : value};
    }
    const std::vector<float> factors =
        inputs == Inputs::kAny ? EqualizeRows(matrix) : std::vector<float>();
    const auto bytes = RoundToBytes(matrix, inputs == Inputs::kAny);
    if (!bytes) {
      b.Warn(
          "a matrix keeps f32 weights: most of them are too small beside its "
          "largest for int8");
      return {value};
    }
    Compact compact = as_bytes(*bytes);
    if (!factors.empty())
      compact.input_factors = b.Floats({tensor.sizes[0]}, factors);
    return compact;
  }

  WeightType type_ = WeightType::kAuto;  // Of the node being visited.
  std::map<std::tuple<const void*, Sizes, Sizes, Inputs, WeightType>, Compact>
      done_;
};

}  // namespace

absl::Status CompactWeights(ir::Graph& graph,
                            const compiler::Options& options) {
  if (absl::Status status = CheckWeightTypes(graph, options); !status.ok())
    return status;
  const auto changes = [&](WeightType type) {
    return type != WeightType::kF32 &&
           (type != WeightType::kAuto || graph.is_quantized);
  };
  if (!changes(options.weights) && options.layer_weights.empty())
    return absl::OkStatus();
  Compactor matrices;
  EmbeddingCompactor embeddings;
  return Rewriter::Run(graph, [&](Node& node, Rewriter& rewriter) {
    if (node.layer.empty()) return;
    const WeightType type = WeightTypeOf(node.layer, options);
    if (!changes(type)) return;
    if (!node.Is(Opcode::kGather)) {
      matrices.Visit(node, type, rewriter.builder());
    } else if (type != WeightType::kAuto) {
      embeddings.Visit(node, type, rewriter);
    }
  });
}

}  // namespace rnnvm::passes
