// Activations and dropout.

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/pytorch/ops/operators.h"
#include "compiler/import/pytorch/ops/unsupported.h"

namespace rnnvm::compiler::torch {
namespace {

Lowering Unary(Value (*apply)(Builder&, Value)) {
  return [apply](Call& call) { return apply(call.b, call.Input()); };
}

Value ScaledElu(Call& call) {
  Builder& b = call.b;
  const Value x = call.Input();
  const double alpha = call.Number(1, "alpha", 1);
  const double scale = call.Number(2, "scale", 1);
  const double input_scale = call.Number(3, "input_scale", 1);
  if (input_scale == 1) return Scale(b, Elu(b, x, alpha), scale);
  return Scale(b, ExpLinear(b, x, alpha, input_scale), scale);
}

Value LeakyRelu(Builder& b, Value x, double slope) {
  return b.Map(Function::kLeakyRelu, {x, Like(b, x, slope)});
}

Value Prelu(Call& call) {
  const Value x = call.Input();
  const Value weight = call.TensorAt(1, "weight");
  const Value slopes = x.rank() == 0 ? call.b.Reshape(weight, {})
                       : weight.rank() == 1
                           ? AlongAxis(call.b, weight, 1, x.rank())
                           : weight;
  return call.b.Map(Function::kLeakyRelu, {x, slopes});
}

Value Softplus(Call& call) {
  // Above this threshold, softplus(x) equals x in f32.
  constexpr double kDefaultThreshold = 20;
  Builder& b = call.b;
  const Value x = call.Input();
  const double beta = call.Number(1, "beta", 1);
  const double threshold = call.Number(2, "threshold", kDefaultThreshold);
  const Value scaled = Scale(b, x, beta);
  const Value curve = Scale(b, b.Map(Function::kSoftplus, {scaled}), 1 / beta);
  if (threshold >= kDefaultThreshold && x.dtype() != DType::kF64) return curve;
  return b.Where(b.Map(Function::kLess, {Like(b, x, threshold), scaled}), x,
                 curve);
}

Value Threshold(Call& call) {
  Builder& b = call.b;
  const Value x = call.Input();
  const Value is_low =
      b.Map(Function::kLessEqual, {x, Like(b, x, call.Number(1, "threshold"))});
  return b.Where(is_low, Like(b, x, call.Number(2, "value")), x);
}

Value LogSigmoid(Builder& b, Value x) {
  return b.Map(Function::kNeg,
               {b.Map(Function::kSoftplus, {b.Map(Function::kNeg, {x})})});
}

Value Glu(Call& call) {
  const Value x = call.Input();
  const int axis = call.Axis(1, "dim", x.rank(), -1);
  const Expr half = FloorDiv(x.dim(axis), 2);
  const Values halves = Split(call.b, x, axis, {half, half});
  return call.b.Mul(halves[0], call.b.Map(Function::kSigmoid, {halves[1]}));
}

Lowering Softmax(bool logarithm, bool takes_half_to_float) {
  return [=](Call& call) {
    Value x = call.Input();
    x = call.b.Cast(x, !takes_half_to_float            ? call.Type(2, x.dtype())
                       : call.Flag(2, "half_to_float") ? DType::kF32
                                                       : x.dtype());
    const int axis = call.Axis(1, "dim", x.rank());
    if (x.rank() > 0) return call.b.Softmax(x, axis, logarithm);
    return call.b.Squeeze(call.b.Softmax(call.b.Unsqueeze(x, 0), 0, logarithm),
                          0);
  };
}

Object Dropout(Call& call) {
  const bool is_random = call.Number(1, "p") != 0;
  if (call.Flag(2, "train", true) && is_random)
    RefuseTraining(call.heap, "dropout");
  return call.Get(0);
}

Object NativeDropout(Call& call) {
  const Value x = ToValue(call.heap, Dropout(call));
  return Tuple({x, call.b.Full(x.shape(), 1, DType::kBool)});
}

Value RandomLeakyRelu(Call& call) {
  if (call.Flag(3, "training")) RefuseTraining(call.heap, "rrelu");
  return LeakyRelu(
      call.b, call.Input(),
      (call.Number(1, "lower", 1.0 / 8) + call.Number(2, "upper", 1.0 / 3)) /
          2);
}

}  // namespace

void AddActivationOperators(OperatorTable& table) {
  for (const char* name :
       {"dropout", "alpha_dropout", "feature_dropout", "feature_alpha_dropout"})
    table[name] = Dropout;
  table["_log_softmax"] =
      Softmax(/*logarithm=*/true, /*takes_half_to_float=*/true);
  table["_softmax"] =
      Softmax(/*logarithm=*/false, /*takes_half_to_float=*/true);
  table["celu"] = [](Call& call) {
    return Celu(call.b, call.Input(), call.Number(1, "alpha", 1));
  };
  table["elu"] = ScaledElu;
  table["gelu"] = [](Call& call) {
    return Gelu(call.b, call.Input(),
                call.String(1, "approximate", "none") == "tanh");
  };
  table["glu"] = Glu;
  table["hardshrink"] = [](Call& call) {
    return Shrink(call.b, call.Input(), call.Number(1, "lambd", 0.5), 0);
  };
  table["hardsigmoid"] = Unary(HardSigmoid);
  table["hardswish"] = Unary(HardSwish);
  table["hardtanh"] = [](Call& call) {
    return Clamp(call.b, call.Input(), call.Number(1, "min_val", -1),
                 call.Number(2, "max_val", 1));
  };
  table["leaky_relu"] = [](Call& call) {
    return LeakyRelu(call.b, call.Input(),
                     call.Number(1, "negative_slope", 0.01));
  };
  table["log_sigmoid"] = Unary(LogSigmoid);
  table["log_softmax"] =
      Softmax(/*logarithm=*/true, /*takes_half_to_float=*/false);
  table["mish"] = Unary(Mish);
  table["native_dropout"] = NativeDropout;
  table["prelu"] = table["_prelu_kernel"] = Prelu;
  table["relu"] = [](Call& call) {
    return call.b.Map(Function::kRelu, {call.Input()});
  };
  table["relu6"] = [](Call& call) { return Clamp(call.b, call.Input(), 0, 6); };
  table["rrelu"] = RandomLeakyRelu;
  table["selu"] = [](Call& call) {
    return Scale(call.b, Elu(call.b, call.Input(), kSeluAlpha), kSeluScale);
  };
  table["silu"] = [](Call& call) {
    return call.b.Activate(call.Input(), {ActivationKind::kSilu});
  };
  table["_safe_softmax"] = [](Call& call) {
    const Value x =
        call.b.Cast(call.Input(), call.Type(2, call.Input().dtype()));
    return SafeSoftmax(call.b, x, call.Axis(1, "dim", x.rank()));
  };
  table["softmax"] =
      Softmax(/*logarithm=*/false, /*takes_half_to_float=*/false);
  table["softplus"] = Softplus;
  table["softshrink"] = [](Call& call) {
    const double threshold = call.Number(1, "lambd", 0.5);
    return Shrink(call.b, call.Input(), threshold, threshold);
  };
  table["threshold"] = Threshold;
}

}  // namespace rnnvm::compiler::torch
