// Activations, as settings of other layers and as layers of their own.

#include <map>
#include <optional>
#include <string>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/keras/call.h"

namespace rnnvm::compiler::keras {
namespace {

Value Relu(Builder& b, Value x) { return b.Map(Function::kRelu, {x}); }
Value Negate(Builder& b, Value x) { return b.Map(Function::kNeg, {x}); }

// The activations that no kernel applies. Null for another name.
Value ComposedActivation(Builder& b, const std::string& name, Value x) {
  if (name == "celu") return Celu(b, x, 1);
  if (name == "exponential") return b.Map(Function::kExp, {x});
  if (name == "gelu") return Gelu(b, x, /*tanh_approximation=*/false);
  if (name == "hard_shrink") return Shrink(b, x, 0.5, 0);
  if (name == "hard_silu" || name == "hard_swish") return HardSwish(b, x);
  if (name == "hard_tanh") return Clamp(b, x, -1, 1);
  if (name == "log_sigmoid")
    return Negate(b, b.Map(Function::kSoftplus, {Negate(b, x)}));
  if (name == "log_softmax") return b.Softmax(x, -1, /*logarithm=*/true);
  if (name == "mish") return Mish(b, x);
  if (name == "relu6") return Clamp(b, x, 0, 6);
  if (name == "selu") return Scale(b, Elu(b, x, kSeluAlpha), kSeluScale);
  if (name == "soft_shrink") return Shrink(b, x, 0.5, 0.5);
  if (name == "softmax") return b.Softmax(x, -1, /*logarithm=*/false);
  if (name == "tanh_shrink") return b.Sub(x, b.Map(Function::kTanh, {x}));
  return {};
}

// Empty for a layer or a custom function.
std::string ActivationName(const Json& setting) {
  if (setting.is_null()) return "linear";
  const bool is_function =
      Member(setting, "class_name") == "function" && IsOwnModule(setting);
  const Json& name = is_function ? Member(setting, "config") : setting;
  if (!name.is_string()) return "";
  // TensorFlow's softmax has a suffix.
  const std::string text = name;
  return text.ends_with("_v2") ? text.substr(0, text.size() - 3) : text;
}

// Early releases of Keras 2 wrote some numbers as NumPy arrays.
double Parameter(Call& c, const char* key) {
  const Json& setting = c.config.Get(key);
  return RealOf(c.b, setting.is_object() ? Member(setting, "value") : setting,
                key);
}

Value ReluLayer(Call& c) {
  Builder& b = c.b;
  const Value x = c.Input();
  const double threshold = c.config.Real("threshold", 0);
  const double slope = c.config.Real("negative_slope", 0);
  Value y = threshold == 0 ? Relu(b, x)
                           : b.Activate(x, {ActivationKind::kThresholdedRelu,
                                            static_cast<float>(threshold)});
  if (c.config.Has("max_value")) y = Clamp(b, y, 0, Parameter(c, "max_value"));
  if (slope == 0) return y;
  return b.Sub(y, Scale(b, Relu(b, Shift(b, Negate(b, x), threshold)), slope));
}

// A layer whose one parameter has either name.
Value Parametric(Call& c, ActivationKind kind, const char* key,
                 const char* other_key) {
  const double alpha = Parameter(c, c.config.Has(other_key) ? other_key : key);
  return c.b.Activate(c.Input(), {kind, static_cast<float>(alpha)});
}

Value ParametricRelu(Call& c) {
  c.config.Ignore({"shared_axes"});  // The weight's shape shows them.
  return c.b.Map(Function::kLeakyRelu, {c.Input(), c.Weight()});
}

Value SoftmaxLayer(Call& c) {
  c.config.Ignore({"robust_masking"});
  const std::vector<int64_t> axes = c.config.Ints("axis");
  if (axes.size() != 1) return c.config.RefuseValue("axis");
  if (const Value mask = c.TensorIn(c.Argument(1, {"mask"})).value)
    c.inputs[0].mask = c.b.Cast(mask, DType::kBool);
  return MaskedSoftmax(c.b, c.Input(), c.inputs[0].mask,
                       static_cast<int>(axes[0]), c.Since(3, 10));
}

}  // namespace

std::optional<Activation> FusedActivation(const Call& c, const Json& name) {
  using enum ActivationKind;
  static const auto& fused = *new std::map<std::string, Activation>{
      {"elu", {kElu, 1}},        {"leaky_relu", {kLeakyRelu, 0.2f}},
      {"linear", {kIdentity}},   {"relu", {kRelu}},
      {"sigmoid", {kSigmoid}},   {"silu", {kSilu}},
      {"softplus", {kSoftplus}}, {"softsign", {kSoftsign}},
      {"swish", {kSilu}},        {"tanh", {kTanh}}};
  const std::string text = ActivationName(name);
  if (text == "hard_sigmoid")
    return Activation{kHardSigmoid, c.Since(3) ? 1.0f / 6 : 0.2f, 0.5f};
  return fused.contains(text) ? std::optional(fused.at(text)) : std::nullopt;
}

Value Activate(Call& c, const Json& name, Value x) {
  if (const auto fused = FusedActivation(c, name))
    return c.b.Activate(x, *fused);
  if (const Value y = ComposedActivation(c.b, ActivationName(name), x))
    return y;
  if (Member(name, "config").is_object()) {
    const Layer layer = ReadLayer(name, c.context.model.version);
    return Apply(c.context, layer, Arguments::Of(x))[0].value;
  }
  return Refuse(c.b, "the activation ", Excerpt(name),
                " is custom Python code, or is not supported. Use one of "
                "docs/keras.md, or export the model to ONNX.");
}

Value BiasAndActivate(Call& c, Value x) {
  const Value bias = c.WeightIf("use_bias", {x.dim(-1)});
  return Activate(c, c.config.Get("activation"), bias ? c.b.Add(x, bias) : x);
}

Value MaskedSoftmax(Builder& b, Value x, Value mask, int axis, bool zeroes) {
  if (!mask) return b.Softmax(x, axis, false);
  const Value weights =
      b.Softmax(b.Where(mask, x, Like(b, x, -1e9)), axis, false);
  return zeroes ? b.Where(mask, weights, Like(b, x, 0)) : weights;
}

void AddActivationLayers(LayerTable& table) {
  constexpr auto kKeeps = Lowering::Mask::kKeeps;
  table["Activation"] = {[](Call& c) {
                           return Activate(c, c.config.Get("activation"),
                                           c.Input());
                         },
                         kKeeps};
  table["ELU"] = {With(Parametric, ActivationKind::kElu, "alpha", "alpha"),
                  kKeeps};
  table["LeakyReLU"] = {
      With(Parametric, ActivationKind::kLeakyRelu, "negative_slope", "alpha"),
      kKeeps};
  table["PReLU"] = {ParametricRelu, kKeeps, 1};
  table["ReLU"] = {ReluLayer, kKeeps};
  table["Softmax"] = {SoftmaxLayer, kKeeps};
  table["ThresholdedReLU"] = {
      With(Parametric, ActivationKind::kThresholdedRelu, "theta", "theta"),
      kKeeps};
}

}  // namespace rnnvm::compiler::keras
