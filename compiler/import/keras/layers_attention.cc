// Attention, AdditiveAttention and MultiHeadAttention.

#include <cmath>
#include <vector>

#include "compiler/import/common/attention.h"
#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/keras/cells.h"

namespace rnnvm::compiler::keras {
namespace {

// Which keys each query may see, as [B, queries, keys] or a part of that.
class Visibility {
 public:
  explicit Visibility(Builder& b) : b_(b) {}

  Value mask() const { return mask_; }
  void Require(Value more) {
    if (!more) return;
    more = b_.Cast(more, DType::kBool);
    mask_ = mask_ ? b_.Map(Function::kAnd, {mask_, more}) : more;
  }
  void RequireAlong(Value steps, int new_axis) {
    if (steps) Require(b_.Unsqueeze(steps, new_axis));
  }
  void RequireCausal(Value scores) { Require(CausalMask(b_, scores, 0)); }

 private:
  Builder& b_;
  Value mask_;
};

Value ScorePairs(Call& c, Value query, Value key) {
  Builder& b = c.b;
  const Value scale = c.config.Flag("use_scale") ? c.Weight() : b.Scalar(1);
  const bool is_additive = c.layer.type == "AdditiveAttention";
  if (c.config.Choice("score_mode", {"dot", "concat"}) == 0 && !is_additive)
    return b.Mul(b.MatMul(query, b.MoveAxis(key, -1, -2)), scale);
  const Value pairs = b.Add(b.Unsqueeze(query, -2), b.Unsqueeze(key, -3));
  if (is_additive)
    return Sum(b, b.Mul(scale, b.Map(Function::kTanh, {pairs})), {-1}, false);
  return b.Mul(
      c.Weight({}),
      Sum(b, b.Map(Function::kTanh, {b.Mul(scale, pairs)}), {-1}, false));
}

Tensors Attention(Call& c) {
  Builder& b = c.b;
  c.config.Ignore({"dropout"});
  const Value value = c.Input(1);
  const Value scores =
      ScorePairs(c, c.Input(), c.inputs.size() > 2 ? c.Input(2) : value);
  if (!b.ok()) return Value();
  Visibility visible(b);
  visible.RequireAlong(c.inputs[1].mask, -2);
  const bool was_causal = c.config.Flag("causal");
  if (c.config.Flag("use_causal_mask") || was_causal)
    visible.RequireCausal(scores);
  const Value weights =
      MaskedSoftmax(b, scores, visible.mask(), -1, c.Since(3, 16));
  const Value mixed = b.MatMul(weights, value);
  const Value mask = c.inputs[0].mask;
  Tensors results = {{mask ? KeepWhere(b, mask, mixed) : mixed}};
  // Keras 3 lost the masks of a list of inputs until 3.4.
  if (!c.Since(3) || c.Since(3, 4)) results[0].mask = mask;
  if (c.config.Flag("return_attention_scores")) results.push_back({weights});
  return results;
}

// x[B, T, I] times the next kernel, which is [`from`..., `to`...].
Value Project(Call& c, Value x, const Shape& from, const Shape& to) {
  Builder& b = c.b;
  const Value kernel =
      b.Reshape(c.Weight(Joined(from, to)), {Product(from), Product(to)});
  const Value bias = c.WeightIf("use_bias", to);
  Value y = b.MatMul(x, kernel);
  if (bias) y = b.Add(y, b.Reshape(bias, {Product(to)}));
  return b.Reshape(y, Joined({x.dim(0), x.dim(1)}, to));
}

Tensors MultiHeadAttention(Call& c) {
  Builder& b = c.b;
  c.config.Ignore({"query_shape", "key_shape", "value_shape",
                   "softmax_robust_masking", "flash_attention"});
  c.config.RequireOff({"use_gate", "sliding_window"});
  if (c.config.Has("attention_axes") &&
      c.config.Ints("attention_axes") != std::vector<int64_t>{1})
    return c.config.RefuseValue("attention_axes");
  Masked query = c.inputs[0];
  Masked value = c.TensorIn(c.Argument(1, {"value"}));
  Masked key = c.TensorIn(c.Argument(2, {"key"}));
  if (!key.value) key.value = value.value;
  // Masks reach this layer since Keras 2.10.
  const Value own_mask = c.Since(2, 10) ? query.mask : Value();
  Visibility visible(b);
  const auto heads = [&](const Masked& x, const char* mask_key, int new_axis,
                         int64_t width) {
    const Value given = c.TensorIn(c.config.Get(mask_key)).value;
    if (c.Since(2, 10)) visible.RequireAlong(given ? given : x.mask, new_axis);
    // Since Keras 3.7, this layer removes the masks of its inputs for good.
    if (c.Since(3, 7) && x.mask) c.context.unmasked.insert(x.identity);
    RequireRank(b, x.value, 3, "each input");
    const Value projected =
        Project(c, b.Cast(x.value, DType::kF32), {x.value.dim(2)},
                {c.config.Count("num_heads"), width});
    return SwapAxes(b, projected, 1, 2);
  };
  const int64_t key_width = c.config.Count("key_dim");
  const Value q = heads(query, "query_mask", -1, key_width);
  const Value k = heads(key, "key_mask", -2, key_width);
  const Value v =
      heads(value, "value_mask", -2, c.config.Count("value_dim", key_width));
  const Value scores =
      b.MatMul(Scale(b, q, 1 / std::sqrt(key_width)), SwapAxes(b, k, 2, 3));
  visible.Require(c.TensorIn(c.config.Get("attention_mask")).value);
  if (c.config.Has("attention_mask") &&
      !c.config.Get("attention_mask").is_binary())
    visible.Require(c.config.Floats("attention_mask"));
  if (c.config.Flag("use_causal_mask")) visible.RequireCausal(scores);
  Value mask = visible.mask();
  if (mask.rank() == 3) mask = b.Unsqueeze(mask, 1);

  // These two settings make Keras use its Softmax layer, and that rule for
  // masks.
  const bool gives_scores = c.config.Flag("return_attention_scores");
  const bool uses_layer = c.config.Real("dropout", 0) > 0 || gives_scores;
  const Value weights =
      MaskedSoftmax(b, scores, mask, -1, uses_layer && c.Since(3, 10));
  const Value mixed = SwapAxes(b, b.MatMul(weights, v), 1, 2);
  if (!b.ok()) return Value();
  Shape to = {query.value.dim(2)};
  if (c.config.Has("output_shape")) {
    const auto sizes = c.config.Ints("output_shape");
    to.assign(sizes.begin(), sizes.end());
  }
  Tensors results = {
      {Project(c, MergeAxes(b, mixed, 2, 3), SubShape(mixed.shape(), 2), to),
       own_mask}};
  if (gives_scores) results.push_back({weights});
  return results;
}

}  // namespace

void AddAttentionLayers(LayerTable& table) {
  table["AdditiveAttention"] = table["Attention"] = {Attention};
  table["MultiHeadAttention"] = {.lower = MultiHeadAttention, .weights = 1};
}

}  // namespace rnnvm::compiler::keras
