// Builder: elementwise functions and casts.

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/builder_impl.h"
#include "schema/map_code.h"

namespace rnnvm::ir {
namespace {

std::optional<Expr> ApplySymbolic(Function function, const Shape& x) {
  const bool divides = function == Function::kDiv ||
                       function == Function::kMod ||
                       function == Function::kFmod;
  if (divides && x[1] == 0) return std::nullopt;
  switch (function) {
    // clang-format off
    case Function::kAbs: return Max(x[0], -x[0]);
    case Function::kNeg: return -x[0];
    case Function::kSign: return Less(0, x[0]) - Less(x[0], 0);
    case Function::kNot: return Not(x[0]);
    case Function::kRelu: return Max(x[0], 0);
    case Function::kAdd: return x[0] + x[1];
    case Function::kSub: return x[0] - x[1];
    case Function::kMul: return x[0] * x[1];
    case Function::kDiv: return TruncDiv(x[0], x[1]);
    case Function::kMod: return Mod(x[0], x[1]);
    case Function::kFmod: return x[0] - TruncDiv(x[0], x[1]) * x[1];
    case Function::kMin: return Min(x[0], x[1]);
    case Function::kMax: return Max(x[0], x[1]);
    case Function::kEqual: return Equal(x[0], x[1]);
    case Function::kNotEqual: return NotEqual(x[0], x[1]);
    case Function::kLess: return Less(x[0], x[1]);
    case Function::kLessEqual: return LessEqual(x[0], x[1]);
    case Function::kAnd: return And(x[0], x[1]);
    case Function::kOr: return Or(x[0], x[1]);
    case Function::kSelect: return Select(x[0], x[1], x[2]);
    default: return std::nullopt;
      // clang-format on
  }
}

// The operands are broadcast already.
std::optional<std::vector<Expr>> MapSymbolic(Function function,
                                             const Values& operands) {
  if (std::ranges::all_of(operands, &Value::is_constant)) return std::nullopt;
  std::vector<std::vector<Expr>> columns;
  for (const Value operand : operands) {
    auto elements = SymbolicElements(operand);
    if (!elements) return std::nullopt;
    columns.push_back(*std::move(elements));
  }
  std::vector<Expr> results;
  for (size_t k = 0; k < columns[0].size(); ++k) {
    Shape row;
    for (const auto& column : columns) row.push_back(column[k]);
    const std::optional<Expr> result = ApplySymbolic(function, row);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

constexpr int64_t kExactInFloat = 1 << 24;

// The integer that a float of one element was cast from, if that is known.
std::optional<Expr> IntegerBehind(Value x) {
  if (x.dtype() != DType::kF32 || Product(x.shape()) != 1) return std::nullopt;
  if (const std::optional<double> number = x.AsUniform()) {
    if (std::abs(*number) < kExactInFloat && *number == std::trunc(*number))
      return static_cast<int64_t>(*number);
    return std::nullopt;
  }
  const Node* cast = x.node();
  if (cast == nullptr || !cast->Is(Opcode::kMap) || !MapCode(*cast).empty() ||
      !cast->inputs[0].data()->elements)
    return std::nullopt;
  return cast->inputs[0].data()->elements->front();
}

// Converters compare a loop's counter as a float, which would hide that the
// loop is counted. Rounding cannot change the answer while one side is exact.
std::optional<Expr> LessAsIntegers(Builder& b, Value left, Value right) {
  const std::optional<Expr> x = IntegerBehind(left);
  const std::optional<Expr> y = IntegerBehind(right);
  if (!x || !y || !y->KnownAtBind() || y->bounds().low < 0) return std::nullopt;
  if (!x->IsConstant()) {
    b.Check(Less(*y, kExactInFloat),
            "{} is compared as a float32, which cannot count that far. Use a "
            "shorter input.",
            {*y});
  }
  const std::optional<bool> known = b.Decide(Less(*x, *y));
  return known ? Expr(*known) : Less(*x, *y);
}

// The operand that the function returns unchanged, if any.
Value Unchanged(Function function, const Values& x) {
  const auto is = [&](int k, float value) { return x[k].AsUniform() == value; };
  switch (function) {
    case Function::kAdd:
    case Function::kMul: {
      const float neutral = function == Function::kAdd ? 0 : 1;
      if (is(0, neutral)) return x[1];
      return is(1, neutral) ? x[0] : Value();
    }
    case Function::kSub:
      return is(1, 0) ? x[0] : Value();
    case Function::kDiv:
    case Function::kPow:
      return is(1, 1) ? x[0] : Value();
    case Function::kSelect:
      if (is(0, 1)) return x[1];
      return is(0, 0) ? x[2] : Value();
    default:
      return {};
  }
}

// The x of a value that is -x; else null.
Value Negated(Value value) {
  const Node* node = value.node();
  const bool negates = node != nullptr && node->Is(Opcode::kMap) &&
                       MapCode(*node).size() == 1 &&
                       MapCode(*node)[0].function == Function::kNeg;
  return negates && !node->inputs.empty() &&
                 node->inputs[0].dtype() == value.dtype()
             ? node->inputs[0]
             : Value();
}

// Operands of one value become constants of the expression.
Node MapNode(Function function, const Values& operands, Domain domain) {
  Node node = {.opcode = Opcode::kMap};
  for (const Value operand : operands) {
    if (!operand.AsUniform() && std::ranges::count(node.inputs, operand) == 0) {
      node.inputs.push_back(operand);
    }
  }
  MapEncoder code(domain, node.inputs.size());
  MapOp op = {function};
  for (size_t k = 0; k < operands.size(); ++k) {
    const std::optional<double> uniform = operands[k].AsUniform();
    op.slots[k] = uniform ? code.AddConstant(*uniform)
                          : std::ranges::find(node.inputs, operands[k]) -
                                node.inputs.begin();
  }
  code.Add(op);
  node.ints = std::move(code.ints);
  node.floats = std::move(code.floats);
  return node;
}

Node ConversionNode(Value x, Domain domain) {
  return {.opcode = Opcode::kMap,
          .inputs = {x},
          .ints = MapEncoder(domain, 1).ints};
}

// PyTorch's own shortcuts, which are also faster than a general power; or null.
Value SimplePower(Builder& b, Value x, std::optional<double> exponent) {
  if (exponent == 2) return b.Mul(x, x);
  if (exponent == 3) return b.Mul(b.Mul(x, x), x);
  if (!x.is_float()) return {};
  if (exponent == 0.5) return b.Map(Function::kSqrt, {x});
  if (exponent != -0.5 && exponent != -1 && exponent != -2) return {};
  return b.Div(b.Scalar(1, x.dtype()),
               b.Map(Function::kPow, {x, b.Scalar(-*exponent, x.dtype())}));
}

}  // namespace

Value Builder::Map(Function function, const Values& operands) {
  const FunctionInfo& info = InfoOf(function);
  if (operands.size() != info.operands || operands.empty()) {
    return Fail(
        absl::StrCat(info.name, " takes ", info.operands, " operands."));
  }
  if (!Require(operands)) return {};
  if (std::ranges::count(operands, DType::kF64, &Value::dtype) > 0) {
    Values wide = operands;
    for (Value& x : wide) x = x.is_float() ? Cast(x, DType::kF64) : x;
    if (wide != operands) return Map(function, wide);
  }
  const size_t first = function == Function::kSelect ? 1 : 0;
  DType dtype = operands[first].dtype();
  Shape shape;
  for (size_t k = 0; k < operands.size(); ++k) {
    shape = BroadcastShapes(shape, operands[k].shape());
    if (k < first) continue;
    if (StorageType(operands[k].dtype()) != StorageType(dtype)) {
      return Fail(absl::StrCat(
          info.name, " needs operands of one type, but got ", NameOf(dtype),
          " and ", NameOf(operands[k].dtype()), ". Cast one."));
    }
    if (operands[first].rank() == 0) dtype = operands[k].dtype();
  }
  const Domain domain = DomainOf(dtype);
  if (!(IsFloat(dtype) ? info.on_floats : info.on_integers)) {
    return Refuse(absl::StrCat(info.name, " is not defined for ", NameOf(dtype),
                               " tensors. Cast the input first."));
  }
  if (function == Function::kPow) {
    if (const Value power =
            SimplePower(*this, operands[0], operands[1].AsUniform()))
      return BroadcastTo(power, shape);
  }
  if (const Value same = Unchanged(function, operands)) {
    return View(Cast(same, dtype), BroadcastSpec(same.shape(), shape));
  }
  // a + -b becomes a - b, and x * -1 becomes -x, so passes match one form.
  for (size_t k = 0; k < 2 && info.operands == 2 && IsFloat(dtype); ++k) {
    const Value other = operands[1 - k];
    if (function == Function::kAdd && Negated(operands[k])) {
      return Sub(other, Negated(operands[k]));
    }
    if (function == Function::kMul && operands[k].AsUniform() == -1) {
      return Map(Function::kNeg, {BroadcastTo(other, shape)});
    }
  }
  if (info.gives_bool) dtype = DType::kBool;
  if (function == Function::kLess) {
    if (const auto less = LessAsIntegers(*this, operands[0], operands[1]))
      return Reshape(FromExpr(*less, dtype), shape);
  }
  if (std::ranges::all_of(operands,
                          [](Value x) { return x.AsUniform().has_value(); })) {
    const Value one = EmitOne(MapNode(function, operands, domain), dtype, {});
    if (!one.is_constant())
      return Fail("it divides an integer by zero. Check the divisor.");
    return View(one, BroadcastSpec({}, shape));
  }
  Values full;
  for (const Value x : operands) {
    full.push_back(View(x, BroadcastSpec(x.shape(), shape)));
  }
  const auto sizes = AsConstants(shape);
  if (auto exprs = MapSymbolic(function, full); exprs && sizes) {
    return FromExprs(*sizes, *std::move(exprs), dtype);
  }
  return EmitOne(MapNode(function, full, domain), dtype, shape);
}

Value Builder::CastFloat(Value x, DType dtype) {
  if (StorageType(x.dtype()) == StorageType(dtype)) {
    if (dtype == DType::kF16) x = Map(Function::kRoundToHalf, {x});
    if (!x.is_constant())
      return EmitOne({.op = Op::kReshape, .inputs = {x}}, dtype, x.shape());
    const Value same = graph_.NewValue(dtype, x.shape());
    same.data()->constant = x.data()->constant;
    return same;
  }
  if (dtype == DType::kF16) return Cast(Cast(x, DType::kF32), dtype);
  if (const auto uniform = x.AsUniform())
    return Full(x.shape(), *uniform, dtype);
  // Widening and narrowing again, as between two layers, changes nothing.
  const Node* maker = x.node();
  if (maker != nullptr && maker->Is(Opcode::kMap) && MapCode(*maker).empty() &&
      dtype == DType::kF32 && maker->inputs[0].dtype() == dtype) {
    return maker->inputs[0];
  }
  // The narrower side is f32 in both directions.
  return EmitOne(ConversionNode(x, Domain::kFloat), dtype, x.shape());
}

Value Builder::Cast(Value x, DType dtype) {
  if (!Require({x})) return {};
  if (x.dtype() == dtype) return x;

  if (dtype == DType::kF16 && !x.is_float())
    return Cast(Cast(x, DType::kF32), dtype);
  if (const Node* view = x.node();
      view && view->op == Op::kView && view->inputs[0].is_constant()) {
    return View(Cast(view->inputs[0], dtype), view->spec);
  }
  if (x.is_float() && IsFloat(dtype)) return CastFloat(x, dtype);
  std::optional<std::vector<Expr>> exprs = x.data()->elements;
  const auto sizes = AsConstants(x.shape());
  if (exprs && sizes &&
      (dtype == DType::kI64 || dtype == DType::kI32 || dtype == DType::kBool)) {
    for (Expr& element : *exprs) {
      if (dtype != DType::kI32) break;
      if (element.IsConstant()) {
        element = static_cast<int32_t>(element.constant_term());
      }
      Check(
          And(LessEqual(-kMaxSize - 1, element), LessEqual(element, kMaxSize)),
          "{} is out of range for an int32. Use smaller inputs.", {element});
    }
    return FromExprs(*sizes, *std::move(exprs), dtype);
  }
  const Domain domain = DomainOf(x.is_float() ? x.dtype() : dtype);
  return EmitOne(ConversionNode(x, domain), dtype, x.shape());
}

Value Builder::Activate(Value x, const Activation& activation) {
  const auto constant = [&](double value) { return Scalar(value, x.dtype()); };
  const auto apply = [&](Function f, Value y) { return Map(f, {y}); };
  const Value alpha = constant(activation.alpha);
  const Value beta = constant(activation.beta);
  switch (activation.kind) {
    case ActivationKind::kIdentity:
      return x;
    case ActivationKind::kRelu:
      return apply(Function::kRelu, x);
    case ActivationKind::kTanh:
      return apply(Function::kTanh, x);
    case ActivationKind::kSigmoid:
      return apply(Function::kSigmoid, x);
    case ActivationKind::kAffine:
      return Add(Mul(x, alpha), beta);
    case ActivationKind::kLeakyRelu:
      return Map(Function::kLeakyRelu, {x, alpha});
    case ActivationKind::kThresholdedRelu:
      return Where(Map(Function::kLessEqual, {x, alpha}), constant(0), x);
    case ActivationKind::kScaledTanh:
      return Mul(apply(Function::kTanh, Mul(x, beta)), alpha);
    case ActivationKind::kHardSigmoid:
      return Map(
          Function::kMin,
          {apply(Function::kRelu, Add(Mul(x, alpha), beta)), constant(1)});
    case ActivationKind::kElu: {
      const Value negative = Map(Function::kLess, {x, constant(0)});
      return Where(negative, Mul(apply(Function::kExpm1, x), alpha), x);
    }
    case ActivationKind::kSoftsign:
      return Div(x, Add(apply(Function::kAbs, x), constant(1)));
    case ActivationKind::kSoftplus:
      return apply(Function::kSoftplus, x);
    case ActivationKind::kSilu:
      return Mul(x, apply(Function::kSigmoid, x));
  }
  return x;
}

}  // namespace rnnvm::ir
