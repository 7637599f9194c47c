// Arithmetic, logic, activations and casts.

#include <optional>

#include "compiler/import/common/advice.h"
#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

Lowering Unary(Function function) {
  return [function](NodeContext& n) { return n.b.Map(function, {n.Input(0)}); };
}

Lowering Unary(Value (*function)(Builder&, Value)) {
  return [function](NodeContext& n) { return function(n.b, n.Input(0)); };
}

Lowering Binary(Function function, bool swapped = false) {
  return [=](NodeContext& n) {
    const Values operands = {n.Input(swapped), n.Input(!swapped)};
    NoteArithmetic(n.b, function, operands);
    return n.b.Map(function, operands);
  };
}

Lowering Variadic(Function function) {
  return [function](NodeContext& n) {
    Value result = n.Input(0);
    for (const Value next : n.InputsFrom(1))
      result = n.b.Map(function, {result, next});
    return result;
  };
}

// An activation with no parameter, with `alpha`, or with `beta` too.
Lowering Activated(ActivationKind kind, std::optional<float> alpha = {},
                   std::optional<float> beta = {}) {
  return [=](NodeContext& n) {
    return n.b.Activate(n.Input(0), {kind, alpha ? n.Float("alpha", alpha) : 0,
                                     beta ? n.Float("beta", beta) : 0});
  };
}

Value MeanOfInputs(NodeContext& n) {
  const Value sum = Variadic(Function::kAdd)(n)[0].tensor;
  return n.b.Div(sum, Like(n.b, sum, n.input_count()));
}

Value Pow(NodeContext& n) {
  const Value base = n.Input(0);
  const Value exponent = n.Input(1);
  NoteArithmetic(n.b, Function::kPow, {base, exponent});
  const DType common =
      base.is_float() || !exponent.is_float() ? base.dtype() : DType::kF32;
  return n.b.Cast(n.b.Map(Function::kPow,
                          {n.b.Cast(base, common), n.b.Cast(exponent, common)}),
                  base.dtype());
}

Value Mod(NodeContext& n) {
  return n.b.Map(n.Flag("fmod") ? Function::kFmod : Function::kMod,
                 {n.Input(0), n.Input(1)});
}

Value Clip(NodeContext& n) {
  const Value x = n.Input(0);
  const auto bound = [&](const char* name, int index) {
    return n.Has(name) ? Like(n.b, x, n.Float(name)) : n.OptionalInput(index);
  };
  const Value low = bound("min", 1);
  return Clamp(n.b, x, low, bound("max", 2));
}

Value IsInf(NodeContext& n) {
  const Value x = n.Input(0);
  const bool negative = n.Flag("detect_negative", true);
  const bool positive = n.Flag("detect_positive", true);
  if (negative && positive) return IsInfinite(n.b, x);
  if (!negative && !positive) return n.b.Full(x.shape(), 0, DType::kBool);
  return n.b.Map(Function::kEqual,
                 {x, Like(n.b, x, positive ? kInfinity : -kInfinity)});
}

Value CastTo(NodeContext& n, DType dtype) {
  // These concern only 8-bit floats, which are refused.
  n.Ignore("saturate");
  n.Ignore("round_mode");
  return n.b.Cast(n.Input(0), dtype);
}

Value Selu(NodeContext& n) {
  const Value curve = Elu(n.b, n.Input(0), n.Float("alpha", kSeluAlpha));
  return Scale(n.b, curve, n.Float("gamma", kSeluScale));
}

Items Dropout(NodeContext& n) {
  // Without training there is nothing random.
  n.Ignore("seed");
  n.Ignore("ratio");
  const Value x = n.Input(0);
  const Value ratio = n.OptionalInput(1);
  const Value training = n.OptionalInput(2);
  if (training && !(ratio && ratio.AsUniform() == 0.0f)) {
    n.b.Check(
        Not(n.b.ToExpr(training)),
        absl::StrCat("dropout is in training mode, so its result is random. ",
                     kTrainingRemedy));
  }
  return Values{
      x, n.WantsOutput(1) ? n.b.Full(x.shape(), 1, DType::kBool) : Value()};
}

}  // namespace

Value Swish(NodeContext& n, float alpha) {
  const Value x = n.Input(0);
  return n.b.Mul(
      x, n.b.Map(Function::kSigmoid, {Scale(n.b, x, n.Float("alpha", alpha))}));
}

void AddElementwiseOperators(OperatorTable& table) {
  for (const Function function :
       {Function::kAbs,   Function::kAcos,    Function::kAcosh,
        Function::kAsin,  Function::kAsinh,   Function::kAtan,
        Function::kAtanh, Function::kCeil,    Function::kCos,
        Function::kCosh,  Function::kErf,     Function::kExp,
        Function::kExpm1, Function::kFloor,   Function::kLog,
        Function::kNeg,   Function::kNot,     Function::kRelu,
        Function::kRound, Function::kSigmoid, Function::kSign,
        Function::kSin,   Function::kSinh,    Function::kSoftplus,
        Function::kSqrt,  Function::kTan,     Function::kTanh}) {
    table[InfoOf(function).name] = Unary(function);
  }
  for (const Function function :
       {Function::kAdd, Function::kAnd, Function::kDiv, Function::kEqual,
        Function::kLess, Function::kMul, Function::kOr, Function::kSub}) {
    table[InfoOf(function).name] = Binary(function);
  }
  table["Affine"] = Activated(ActivationKind::kAffine, 1, 0);
  table["BitwiseAnd"] = Binary(Function::kBitAnd);
  table["BitwiseNot"] = Unary(BitNot);
  table["BitwiseOr"] = Binary(Function::kBitOr);
  table["BitwiseXor"] = Binary(Function::kBitXor);
  table["Cast"] = [](NodeContext& n) { return CastTo(n, n.Type("to")); };
  table["CastLike"] = [](NodeContext& n) {
    return CastTo(n, n.Input(1).dtype());
  };
  table["Celu"] = [](NodeContext& n) {
    return Celu(n.b, n.Input(0), n.Float("alpha", 1));
  };
  table["Clip"] = Clip;
  table["Dropout"] = Dropout;
  table["Elu"] = Activated(ActivationKind::kElu, 1);
  table["Gelu"] = [](NodeContext& n) {
    return Gelu(n.b, n.Input(0),
                n.Choice("approximate", {"none", "tanh"}) == 1);
  };
  table["Greater"] = Binary(Function::kLess, /*swapped=*/true);
  table["GreaterOrEqual"] = Binary(Function::kLessEqual, /*swapped=*/true);
  table["HardSigmoid"] = Activated(ActivationKind::kHardSigmoid, 0.2f, 0.5f);
  table["HardSwish"] = Unary(HardSwish);
  table["IsInf"] = IsInf;
  table["IsNaN"] = Unary(IsNan);
  table["LeakyRelu"] = Activated(ActivationKind::kLeakyRelu, 0.01f);
  table["LessOrEqual"] = Binary(Function::kLessEqual);
  table["Log1p"] = Unary(Function::kLog1p);
  table["Max"] = Variadic(Function::kMax);
  table["Mean"] = MeanOfInputs;
  table["Min"] = Variadic(Function::kMin);
  table["Mish"] = Unary(Mish);
  table["Mod"] = Mod;
  table["PRelu"] = Binary(Function::kLeakyRelu);
  table["Pow"] = Pow;
  table["Reciprocal"] = Unary(Reciprocal);
  table["Selu"] = Selu;
  table["Shrink"] = [](NodeContext& n) {
    return Shrink(n.b, n.Input(0), n.Float("lambd", 0.5f), n.Float("bias", 0));
  };
  table["Softsign"] = Activated(ActivationKind::kSoftsign);
  table["Sum"] = Variadic(Function::kAdd);
  table["Swish"] = With(Swish, 1.0f);
  table["ThresholdedRelu"] = Activated(ActivationKind::kThresholdedRelu, 1);
  table["Where"] = [](NodeContext& n) {
    return n.b.Where(n.Input(0), n.Input(1), n.Input(2));
  };
  table["Xor"] = Binary(Function::kNotEqual);
}

}  // namespace rnnvm::compiler::onnx
