// The activations of RTNeural and of Neural Amp Modeler.

#include <functional>
#include <map>

#include "absl/strings/ascii.h"
#include "compiler/import/amp/formats.h"
#include "compiler/import/common/elementwise.h"

namespace rnnvm::compiler::amp {
namespace {

using Curve = std::function<Value(Builder&, Fields& parameters, Value x)>;

Curve Plain(ActivationKind kind, float alpha = 0) {
  return [=](Builder& b, Fields&, Value x) {
    return b.Activate(x, {kind, alpha});
  };
}

Value Leaky(Builder& b, Fields& parameters, Value x) {
  const Value slope = parameters.Has("negative_slopes")
                          ? parameters.Floats("negative_slopes")
                          : b.Scalar(parameters.Real("negative_slope", 0.01));
  return b.Map(Function::kLeakyRelu, {x, slope});
}

Value HardTanh(Builder& b, Fields& parameters, Value x) {
  // The trainer would use other bounds, and the player would not.
  if (parameters.Real("min_val", -1) != -1) parameters.RefuseValue("min_val");
  if (parameters.Real("max_val", 1) != 1) parameters.RefuseValue("max_val");
  return Clamp(b, x, -1, 1);
}

Value LeakyHardTanh(Builder& b, Fields& parameters, Value x) {
  const Value inside = Clamp(b, x, parameters.Real("min_val", -1),
                             parameters.Real("max_val", 1));
  const Value beyond = b.Sub(x, inside);
  const Value slope = b.Where(b.Map(Function::kLess, {x, inside}),
                              b.Scalar(parameters.Real("min_slope", 0.01)),
                              b.Scalar(parameters.Real("max_slope", 0.01)));
  return b.Add(inside, b.Mul(beyond, slope));
}

const std::map<std::string, Curve>& Curves() {
  static const auto& curves = *new std::map<std::string, Curve>{
      {"elu", Plain(ActivationKind::kElu, 1)},
      {"hardswish",
       [](Builder& b, Fields&, Value x) { return HardSwish(b, x); }},
      {"hardtanh", HardTanh},
      {"leakyhardtanh", LeakyHardTanh},
      {"leakyrelu", Leaky},
      {"prelu", Leaky},
      {"relu", Plain(ActivationKind::kRelu)},
      {"sigmoid", Plain(ActivationKind::kSigmoid)},
      {"silu", Plain(ActivationKind::kSilu)},
      {"softmax",
       [](Builder& b, Fields&, Value x) { return b.Softmax(x, -1, false); }},
      {"softsign", Plain(ActivationKind::kSoftsign)},
      {"tanh", Plain(ActivationKind::kTanh)}};
  return curves;
}

}  // namespace

std::vector<std::string> ActivationNames() { return NamesIn(Curves()); }

Value Activate(Builder& b, const Json& setting, Value x) {
  const Json object =
      setting.is_object() ? setting : Json::object({{"type", setting}});
  Fields parameters(b, object);
  const auto found =
      Curves().find(absl::AsciiStrToLower(parameters.String("type")));
  if (found == Curves().end()) {
    return Refuse(
        b, "the activation ", Excerpt(setting),
        " is not supported. Train the model with one of docs/amp-models.md.");
  }
  const Value y = found->second(b, parameters, x);
  parameters.RefuseUnread();
  return y;
}

}  // namespace rnnvm::compiler::amp
