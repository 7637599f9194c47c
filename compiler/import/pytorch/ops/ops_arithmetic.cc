// Elementwise arithmetic, comparisons and logic.

#include <limits>

#include "absl/strings/ascii.h"
#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

Values Pair(Call& call) {
  return Promote(call.heap, {call.Get(0), call.Get(1, "other")});
}

Values FloatPair(Call& call) {
  return Promote(call.heap, {call.Get(0), call.Get(1, "other")},
                 /*to_float=*/true);
}

// A function of floats, to which integers are converted.
Lowering OfFloat(const std::function<Value(Builder&, Value)>& apply) {
  return [apply](Call& call) {
    return apply(call.b, AsFloat(call.b, call.Input()));
  };
}

Lowering OfFloat(Function function) {
  return OfFloat([=](Builder& b, Value x) { return b.Map(function, {x}); });
}

Lowering Unary(Function function) {
  return
      [function](Call& call) { return call.b.Map(function, {call.Input()}); };
}

Lowering Rounding(Function function) {
  return [function](Call& call) {
    const Value x = call.Input();
    return x.is_float() ? call.b.Map(function, {x}) : x;
  };
}

Lowering Binary(Function function, bool swapped = false) {
  return [=](Call& call) {
    const Values pair = Pair(call);
    NoteArithmetic(call.b, function, pair);
    return call.b.Map(function, {pair[swapped], pair[!swapped]});
  };
}

Lowering Logical(Function function) {
  return [function](Call& call) {
    const Value left = call.b.Cast(call.Input(), DType::kBool);
    return call.b.Map(
        function, {left, call.b.Cast(call.TensorAt(1, "other"), DType::kBool)});
  };
}

// An operator that has another meaning for bools.
Lowering BinaryOr(Function function, Function on_bools) {
  return [=](Call& call) {
    const Values pair = Pair(call);
    NoteArithmetic(call.b, function, pair);
    return call.b.Map(pair[0].dtype() == DType::kBool ? on_bools : function,
                      pair);
  };
}

Lowering InPlace(const char* name) {
  return [name](Call& call) {
    return CallOperator(call.heap, name, {{call.Get(0)}, {call.Get(1)}});
  };
}

Lowering AddScaled(Function function, bool swapped = false) {
  return [=](Call& call) {
    const Values pair = Pair(call);
    NoteArithmetic(call.b, function, pair);
    if (pair[0].dtype() == DType::kBool && function == Function::kAdd)
      return call.b.Map(Function::kOr, pair);
    const double alpha = call.Number(2, "alpha", 1);
    const Value term = pair[!swapped];
    if (alpha != 1)
      NoteArithmetic(call.b, Function::kMul, {term, Like(call.b, term, alpha)});
    return call.b.Map(function, {pair[swapped], Scale(call.b, term, alpha)});
  };
}

// PyTorch gives 0 for NaN, where ONNX gives NaN.
Value Sign(Call& call) {
  Builder& b = call.b;
  const Value x = call.Input();
  const Value sign = b.Map(Function::kSign, {x});
  return x.is_float() ? b.Where(IsNan(b, x), Like(b, x, 0), sign) : sign;
}

// Not floor(left / right): the division may round up to a whole number.
Value FloorQuotient(Builder& b, Value left, Value right) {
  const Value zero = Like(b, left, 0);
  const auto is = [&](Function relation, Value x) {
    return b.Map(relation, {x, zero});
  };
  const Value rest = b.Map(Function::kFmod, {left, right});
  const Value whole =
      b.Map(Function::kRound, {b.Div(b.Sub(left, rest), right)});
  const Value signs_differ =
      is(Function::kLess, b.Mul(b.Map(Function::kSign, {rest}), right));
  return b.Where(is(Function::kEqual, right), b.Div(left, right),
                 b.Where(signs_differ, Shift(b, whole, -1), whole));
}

Value RoundedDivide(Call& call, Function rounding) {
  Builder& b = call.b;
  const Values pair = Pair(call);
  if (pair[0].is_float() && rounding == Function::kFloor)
    return FloorQuotient(b, pair[0], pair[1]);
  if (pair[0].is_float()) return b.Map(rounding, {b.Div(pair[0], pair[1])});
  if (rounding == Function::kTrunc) return b.Div(pair[0], pair[1]);
  // Traces divide sizes like this, and those must stay symbolic.
  if (pair[0].rank() == 0 && pair[1].rank() == 0 && pair[0].AsExprs() &&
      pair[1].is_constant()) {
    const Expr divisor = b.ToExpr(pair[1]);
    b.Check(NotEqual(divisor, 0), "division by zero");
    return b.FromExpr(FloorDiv(b.ToExpr(pair[0]), divisor), pair[0].dtype());
  }
  return b.Div(b.Sub(pair[0], b.Map(Function::kMod, pair)), pair[1]);
}

Value Divide(Call& call) {
  const std::string mode = call.String(2, "rounding_mode", "");
  const Values pair = mode.empty() ? FloatPair(call) : Pair(call);
  NoteArithmetic(call.b, Function::kDiv, pair);
  if (mode.empty()) return call.b.Map(Function::kDiv, pair);
  return RoundedDivide(call,
                       mode == "floor" ? Function::kFloor : Function::kTrunc);
}

Value Power(Call& call) {
  const Values pair =
      Promote(call.heap, {call.Get(0), call.Get(1, "exponent")});
  NoteArithmetic(call.b, Function::kPow, pair);
  return call.b.Map(Function::kPow, pair);
}

Lowering AddProduct(Function function) {
  return [function](Call& call) {
    const Values v = Promote(call.heap, {call.Get(0), call.Get(1, "tensor1"),
                                         call.Get(2, "tensor2")});
    return call.b.Add(v[0], Scale(call.b, call.b.Map(function, {v[1], v[2]}),
                                  call.Number(3, "value", 1)));
  };
}

Value Lerp(Call& call) {
  const Values v = Promote(
      call.heap, {call.Get(0), call.Get(1, "end"), call.Get(2, "weight")});
  return call.b.Add(v[0], call.b.Mul(v[2], call.b.Sub(v[1], v[0])));
}

Lowering Clamping(std::optional<int> min_position,
                  std::optional<int> max_position) {
  return [=](Call& call) {
    Value x = call.Input();
    const auto apply = [&](Function function, std::optional<int> position,
                           const char* name) {
      if (!position || !call.Has(*position, name)) return;
      const Values pair = Promote(call.heap, {x, call.Get(*position, name)});
      NoteArithmetic(call.b, function, pair);
      x = call.b.Map(function, pair);
    };
    apply(Function::kMax, min_position, "min");
    apply(Function::kMin, max_position, "max");
    return x;
  };
}

Value Where(Call& call) {
  const Values sides = Promote(call.heap, {call.Get(1), call.Get(2, "other")});
  return call.b.Where(call.b.Cast(call.Input(), DType::kBool), sides[0],
                      sides[1]);
}

Value MaskedFill(Call& call) {
  const Value x = call.Input();
  const Value mask = call.b.Cast(call.TensorAt(1, "mask"), DType::kBool);
  return call.b.Where(mask, call.b.Cast(call.TensorAt(2, "value"), x.dtype()),
                      x);
}

Value NanToNum(Call& call) {
  constexpr double kLargestHalf = 65504;
  Builder& b = call.b;
  const Value x = call.Input();
  double largest = std::numeric_limits<float>::max();
  if (x.dtype() == DType::kF16) largest = kLargestHalf;
  if (x.dtype() == DType::kF64) largest = std::numeric_limits<double>::max();
  Value result = b.Where(IsNan(b, x), Like(b, x, call.Number(1, "nan", 0)), x);
  const auto replace = [&](double infinity, double number) {
    if (x.is_float())
      result = b.Where(b.Map(Function::kEqual, {x, Like(b, x, infinity)}),
                       Like(b, x, number), result);
  };
  replace(kInfinity, call.Number(2, "posinf", largest));
  replace(-kInfinity, call.Number(3, "neginf", -largest));
  return result;
}

Value LogAddExpOperator(Call& call) {
  const Values pair = FloatPair(call);
  return LogAddExp(call.b, pair[0], pair[1]);
}

Value IsFinite(Builder& b, Value x) {
  return b.Map(Function::kLess,
               {b.Map(Function::kAbs, {x}), Like(b, x, kInfinity)});
}

}  // namespace

void AddArithmeticOperators(OperatorTable& table) {
  for (const Function function :
       {Function::kAcos,    Function::kAcosh, Function::kAsin,
        Function::kAsinh,   Function::kAtan,  Function::kAtanh,
        Function::kCos,     Function::kCosh,  Function::kErf,
        Function::kExp,     Function::kExpm1, Function::kLog,
        Function::kLog1p,   Function::kLog2,  Function::kLog10,
        Function::kSigmoid, Function::kSin,   Function::kSinh,
        Function::kSqrt,    Function::kTan,   Function::kTanh}) {
    table[absl::AsciiStrToLower(InfoOf(function).name)] = OfFloat(function);
  }
  for (const Function function : {Function::kCeil, Function::kFloor,
                                  Function::kRound, Function::kTrunc}) {
    table[absl::AsciiStrToLower(InfoOf(function).name)] = Rounding(function);
  }

  table["abs"] = Unary(Function::kAbs);
  table["add"] = AddScaled(Function::kAdd);
  table["addcdiv"] = AddProduct(Function::kDiv);
  table["addcmul"] = AddProduct(Function::kMul);
  table["atan2"] = [](Call& call) {
    return call.b.Map(Function::kAtan2, FloatPair(call));
  };
  table["bitwise_and"] = table["__and__"] =
      BinaryOr(Function::kBitAnd, Function::kAnd);
  table["bitwise_not"] = [](Call& call) {
    return BitNot(call.b, call.Input());
  };
  table["bitwise_or"] = table["__or__"] =
      BinaryOr(Function::kBitOr, Function::kOr);
  table["bitwise_xor"] = table["__xor__"] =
      BinaryOr(Function::kBitXor, Function::kNotEqual);
  table["__iand__"] = InPlace("bitwise_and_");
  table["__ior__"] = InPlace("bitwise_or_");
  table["clamp"] = table["clip"] = Clamping(1, 2);
  table["clamp_max"] = Clamping({}, 1);
  table["clamp_min"] = Clamping(1, {});
  table["div"] = table["divide"] = table["true_divide"] = Divide;
  table["eq"] = Binary(Function::kEqual);
  table["exp2"] = OfFloat([](Builder& b, Value x) {
    return b.Map(Function::kPow, {Like(b, x, 2), x});
  });
  table["floor_divide"] = table["floordiv"] =
      With(RoundedDivide, Function::kFloor);
  table["fmod"] = Binary(Function::kFmod);
  table["frac"] = OfFloat([](Builder& b, Value x) {
    return b.Sub(x, b.Map(Function::kTrunc, {x}));
  });
  table["ge"] = Binary(Function::kLessEqual, /*swapped=*/true);
  table["gt"] = Binary(Function::kLess, /*swapped=*/true);
  table["heaviside"] = [](Call& call) {
    Builder& b = call.b;
    const Values pair =
        Promote(call.heap, {call.Get(0), call.Get(1, "values")});
    const Value zero = Like(b, pair[0], 0);
    return b.Where(
        b.Map(Function::kEqual, {pair[0], zero}), pair[1],
        b.Cast(b.Map(Function::kLess, {zero, pair[0]}), zero.dtype()));
  };
  table["isfinite"] = OfFloat(IsFinite);
  table["isinf"] = OfFloat(IsInfinite);
  table["isnan"] = OfFloat(IsNan);
  table["le"] = Binary(Function::kLessEqual);
  table["lerp"] = Lerp;

  table["logaddexp"] = LogAddExpOperator;
  table["logical_and"] = Logical(Function::kAnd);
  table["logical_not"] = [](Call& call) {
    return call.b.Map(Function::kNot,
                      {call.b.Cast(call.Input(), DType::kBool)});
  };
  table["logical_or"] = Logical(Function::kOr);
  table["logical_xor"] = Logical(Function::kNotEqual);
  table["lt"] = Binary(Function::kLess);
  table["masked_fill"] = MaskedFill;
  table["maximum"] = Binary(Function::kMax);
  table["minimum"] = Binary(Function::kMin);
  table["mul"] = table["multiply"] = BinaryOr(Function::kMul, Function::kAnd);
  table["nan_to_num"] = NanToNum;
  table["ne"] = Binary(Function::kNotEqual);
  table["neg"] = table["negative"] = Unary(Function::kNeg);
  table["pow"] = Power;
  table["reciprocal"] = OfFloat(Reciprocal);
  table["remainder"] = Binary(Function::kMod);
  table["rsqrt"] = OfFloat([](Builder& b, Value x) {
    return Reciprocal(b, b.Map(Function::kSqrt, {x}));
  });
  table["rsub"] = AddScaled(Function::kSub, /*swapped=*/true);
  table["sign"] = table["sgn"] = Sign;
  table["square"] = [](Call& call) { return Square(call.b, call.Input()); };
  table["sub"] = table["subtract"] = AddScaled(Function::kSub);
  table["where"] = Where;
}

}  // namespace rnnvm::compiler::torch
