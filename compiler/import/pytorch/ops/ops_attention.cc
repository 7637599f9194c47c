// Attention, and the fused layers that a trace records.

#include "compiler/import/common/attention.h"
#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/products.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/pytorch/ops/operators.h"
#include "compiler/import/pytorch/ops/unsupported.h"

namespace rnnvm::compiler::torch {
namespace {

Value DotProductAttention(Call& call) {
  Builder& b = call.b;
  if (call.Number(4, "dropout_p", 0) != 0)
    return RefuseTraining(call.heap, "attention dropout");
  const Value query = call.Input();
  Value key = call.TensorAt(1, "key");
  Value value = call.TensorAt(2, "value");
  if (call.Flag(Call::kKeyword, "enable_gqa")) {
    key = RepeatHeads(b, key, query.dim(-3));
    value = RepeatHeads(b, value, query.dim(-3));
  }
  const Value scores =
      AttentionScores(b, query, key, call.OptionalTensor(6, "scale"));
  Value mask = call.OptionalTensor(3, "attn_mask");
  if (call.Flag(5, "is_causal")) mask = CausalMask(b, scores, 0);
  return b.MatMul(mask ? SafeSoftmax(b, MaskScores(b, scores, mask), -1)
                       : b.Softmax(scores, -1, /*logarithm=*/false),
                  value);
}

// {result, weights}. The embedding size, the number of heads and the four
// weight tensors start at the position `first`.
std::pair<Value, Value> MultiHead(Call& call, Values inputs, int first,
                                  int mask_position, int mask_type_position) {
  constexpr int kPaddingMask = 1;
  Builder& b = call.b;
  const Expr width = call.Size(first, "embed_dim");
  for (int k = 0; k < 3; ++k) {
    const auto third = [&](int position) {
      return b.Narrow(call.TensorAt(position), 0, k * width, width);
    };
    inputs[k] =
        SplitHeads(b, Linear(b, inputs[k], third(first + 2), third(first + 3)),
                   call.Size(first + 1, "num_head"));
  }
  Value scores = AttentionScores(b, inputs[0], inputs[1], {});
  const int64_t mask_type = call.Integer(mask_type_position, "mask_type", 0);
  if (Value hidden = call.OptionalTensor(mask_position, "mask")) {
    if (mask_type == kPaddingMask) hidden = InsertAxes(b, hidden, {1, 2});
    scores = b.Where(b.Cast(hidden, DType::kBool), Like(b, scores, -kInfinity),
                     scores);
  }
  const Value weights = b.Softmax(scores, -1, /*logarithm=*/false);
  return {Linear(b, MergeHeads(b, b.MatMul(weights, inputs[2])),
                 call.TensorAt(first + 4), call.TensorAt(first + 5)),
          weights};
}

Object NativeAttention(Call& call) {
  const auto [y, weights] = MultiHead(
      call, {call.Input(), call.TensorAt(1), call.TensorAt(2)}, 3, 9, 12);
  const bool averages = call.Flag(11, "average_attn_weights", true);
  if (!call.Flag(10, "need_weights", true)) return Tuple({y, None()});
  return Tuple({y, averages ? Mean(call.b, weights, {1}, /*keep_axes=*/false)
                            : weights});
}

Value EncoderLayer(Call& call) {
  Builder& b = call.b;
  const bool norm_first = call.Flag(8, "norm_first");
  const auto residual = [&](Value x, int norm, const auto& block) {
    const auto normalize = [&](Value raw) {
      return b.Normalize(raw, 2, call.Number(9, "eps"), call.TensorAt(norm),
                         call.TensorAt(norm + 1));
    };
    return norm_first ? b.Add(x, block(normalize(x)))
                      : normalize(b.Add(x, block(x)));
  };
  const Value attended = residual(call.Input(), 10, [&](Value x) {
    return MultiHead(call, {x, x, x}, 1, 18, 19).first;
  });
  return residual(attended, 12, [&](Value x) {
    x = Linear(b, x, call.TensorAt(14), call.TensorAt(15));
    x = call.Flag(7, "use_gelu") ? Gelu(b, x, /*tanh_approximation=*/false)
                                 : b.Map(Function::kRelu, {x});
    return Linear(b, x, call.TensorAt(16), call.TensorAt(17));
  });
}

}  // namespace

void AddAttentionOperators(OperatorTable& table) {
  table["_native_multi_head_attention"] = NativeAttention;
  table["_transformer_encoder_layer_fwd"] = EncoderLayer;
  table["scaled_dot_product_attention"] = DotProductAttention;
}

}  // namespace rnnvm::compiler::torch
