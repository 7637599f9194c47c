// Attention, and the operators that ONNX Runtime's optimiser writes.

#include "compiler/import/common/attention.h"
#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

Items Attention(NodeContext& n) {
  n.Ignore("softmax_precision");  // No float is computed in less than f32.
  Builder& b = n.b;
  const bool is_merged = n.Input(0, "Q").rank() == 3;
  const auto heads = [&](int index, const char* count) {
    const Value x = is_merged ? SplitHeads(b, n.Input(index), n.Int(count))
                              : n.Input(index);
    n.Ignore(count);  // Four axes show it.
    RequireRank(b, x, 4, "an input of attention");
    const Value past = index > 0 ? n.OptionalInput(index + 3) : Value();
    return past ? b.Concat({past, x}, 2) : x;
  };
  const Value query = heads(0, "q_num_heads");
  const Value key = heads(1, "kv_num_heads");
  const Value value = heads(2, "kv_num_heads");
  Value scores =
      AttentionScores(b, query, RepeatHeads(b, key, query.dim(1)),
                      n.Has("scale") ? b.Scalar(n.Float("scale")) : Value());
  if (const float cap = n.Float("softcap", 0); cap > 0)
    scores =
        Scale(b, b.Map(Function::kTanh, {Scale(b, scores, 1.0 / cap)}), cap);
  const Value mask = n.OptionalInput(3);
  if (mask) b.CheckEqual(mask.dim(-1), key.dim(2), "the length of the mask");
  scores = MaskScores(b, scores, mask);
  const Value past = n.OptionalInput(4);
  if (n.Flag("is_causal"))
    scores =
        MaskScores(b, scores, CausalMask(b, scores, past ? past.dim(2) : 0));
  const Value weights = mask ? SafeSoftmax(b, scores, -1)
                             : b.Softmax(scores, -1, /*logarithm=*/false);
  const Value y = b.MatMul(weights, RepeatHeads(b, value, query.dim(1)));
  constexpr int kAfterSoftmax = 3;
  return Values{
      is_merged ? MergeHeads(b, y) : y, key, value,
      n.Int("qk_matmul_output_mode", 0) == kAfterSoftmax ? weights : Value()};
}

// Applies the operator that the attribute "activation" names.
Value ApplyActivation(NodeContext& n, Value x, std::vector<float> parameters) {
  const std::string name = n.String("activation", "");
  if (name.empty()) return x;
  parameters.resize(2);
  if (name == "Clip") return Clamp(n.b, x, parameters[0], parameters[1]);
  if (name == "Selu")
    return Scale(n.b, Elu(n.b, x, n.Float("activation_alpha", kSeluAlpha)),
                 n.Float("activation_gamma", kSeluScale));
  const ActivationDefaults* known = FindActivation(name);
  if (known == nullptr)
    return Refuse(n.b, "the activation ", name,
                  " is not supported here. Use the file from before ONNX "
                  "Runtime optimised it.");
  if (!n.Has("activation_params"))
    parameters = {n.Float("activation_alpha", known->alpha.value_or(0)),
                  n.Float("activation_beta", known->beta.value_or(0))};
  return n.b.Activate(x, {known->kind, parameters[0], parameters[1]});
}

Value FusedConv(NodeContext& n) {
  Value y = Convolve(n, n.Input(0), n.Input(1), n.OptionalInput(2));
  if (const Value addend = n.OptionalInput(3)) y = n.b.Add(y, addend);
  return ApplyActivation(n, y, n.Floats("activation_params"));
}

Value FusedMatMul(NodeContext& n) {
  const auto operand = [&](int index, const std::string& name) {
    Value x = n.Input(index);
    if (n.Flag("transBatch" + name)) x = n.b.MoveAxis(x, 0, -2);
    return n.Flag("trans" + name) && x.rank() > 1 ? SwapAxes(n.b, x, -1, -2)
                                                  : x;
  };
  const Value left = operand(0, "A");
  return Scale(n.b, n.b.MatMul(left, operand(1, "B")), n.Float("alpha", 1));
}

// The first input, plus the one at `bias` if there is one.
Value Biased(NodeContext& n, int bias) {
  const Value addend = n.OptionalInput(bias);
  return addend ? n.b.Add(n.Input(0), addend) : n.Input(0);
}

Items SkipLayerNormalization(NodeContext& n) {
  const Value sum = n.b.Add(Biased(n, 4), n.Input(1));
  return Values{n.b.Normalize(sum, sum.rank() - 1, n.Float("epsilon", 1e-12f),
                              n.Input(2), n.OptionalInput(3)),
                {},
                {},
                sum};
}

}  // namespace

void AddFusedOperators(OperatorTable& table) {
  table["Attention"] = Attention;
  table["com.microsoft.BiasGelu"] =
      table["com.microsoft.Gelu"] = [](NodeContext& n) {
        return Gelu(n.b, Biased(n, 1), /*tanh_approximation=*/false);
      };
  table["com.microsoft.FastGelu"] = [](NodeContext& n) {
    return Gelu(n.b, Biased(n, 1), /*tanh_approximation=*/true);
  };
  table["com.microsoft.FusedConv"] = FusedConv;
  table["com.microsoft.FusedGemm"] = [](NodeContext& n) {
    return ApplyActivation(n, Gemm(n), {});
  };
  table["com.microsoft.FusedMatMul"] = FusedMatMul;
  table["com.microsoft.QuickGelu"] = [](NodeContext& n) {
    return Swish(n, 1.702f);
  };
  table["com.microsoft.SkipLayerNormalization"] = SkipLayerNormalization;
}

}  // namespace rnnvm::compiler::onnx
