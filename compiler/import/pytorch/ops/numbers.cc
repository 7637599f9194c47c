#include "compiler/import/pytorch/ops/operators.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>

namespace rnnvm::compiler::torch {
namespace {

// A unary operator is passed its operand twice.
struct NumberOperator {
  size_t operands = 2;
  Object (*on_integers)(const Expr&, const Expr&) = nullptr;
  Object (*on_floats)(double, double) = nullptr;
};

#define RNNVM_ON_INTEGERS(result)    \
  []([[maybe_unused]] const Expr& a, \
     [[maybe_unused]] const Expr& b) -> Object { return result; }
#define RNNVM_ON_FLOATS(result)                                        \
  []([[maybe_unused]] double a, [[maybe_unused]] double b) -> Object { \
    return result;                                                     \
  }
#define RNNVM_ON_BOTH(operands, integers, floats) \
  { operands, RNNVM_ON_INTEGERS(integers), RNNVM_ON_FLOATS(floats) }

Object Whole(double number) {
  if (std::abs(number) < 0x1p63) return Int{static_cast<int64_t>(number)};
  return Poison{"a float is too large for an int"};
}

std::map<std::string, NumberOperator> MakeTable() {
  return {
      {"add", RNNVM_ON_BOTH(2, Int{a + b}, Real{a + b})},
      {"sub", RNNVM_ON_BOTH(2, Int{a - b}, Real{a - b})},
      {"mul", RNNVM_ON_BOTH(2, Int{a * b}, Real{a * b})},
      {"div", {2, nullptr, RNNVM_ON_FLOATS(Real{a / b})}},
      {"floordiv",
       RNNVM_ON_BOTH(2, Int{FloorDiv(a, b)}, Real{std::floor(a / b)})},
      {"remainder", RNNVM_ON_BOTH(2, Int{Mod(a, b)},
                                  Real{std::fmod(b + std::fmod(a, b), b)})},
      {"pow", {2, nullptr, RNNVM_ON_FLOATS(Real{std::pow(a, b)})}},
      {"min", RNNVM_ON_BOTH(2, Int{Min(a, b)}, Real{std::min(a, b)})},
      {"max", RNNVM_ON_BOTH(2, Int{Max(a, b)}, Real{std::max(a, b)})},
      {"eq", RNNVM_ON_BOTH(2, Bool{Equal(a, b)}, Bool{a == b})},
      {"ne", RNNVM_ON_BOTH(2, Bool{NotEqual(a, b)}, Bool{a != b})},
      {"lt", RNNVM_ON_BOTH(2, Bool{Less(a, b)}, Bool{a < b})},
      {"le", RNNVM_ON_BOTH(2, Bool{LessEqual(a, b)}, Bool{a <= b})},
      {"gt", RNNVM_ON_BOTH(2, Bool{Less(b, a)}, Bool{a > b})},
      {"ge", RNNVM_ON_BOTH(2, Bool{LessEqual(b, a)}, Bool{a >= b})},
      {"neg", RNNVM_ON_BOTH(1, Int{-a}, Real{-a})},
      {"abs", RNNVM_ON_BOTH(1, Int{Max(a, -a)}, Real{std::abs(a)})},
      {"floor", RNNVM_ON_BOTH(1, Int{a}, Whole(std::floor(a)))},
      {"ceil", RNNVM_ON_BOTH(1, Int{a}, Whole(std::ceil(a)))},
      {"trunc", RNNVM_ON_BOTH(1, Int{a}, Whole(std::trunc(a)))},
      {"round", RNNVM_ON_BOTH(1, Int{a}, Real{std::nearbyint(a)})},
      {"sqrt", {1, nullptr, RNNVM_ON_FLOATS(Real{std::sqrt(a)})}},
      {"exp", {1, nullptr, RNNVM_ON_FLOATS(Real{std::exp(a)})}},
      {"log", {1, nullptr, RNNVM_ON_FLOATS(Real{std::log(a)})}},
      {"log2", {1, nullptr, RNNVM_ON_FLOATS(Real{std::log2(a)})}},
      {"log1p", {1, nullptr, RNNVM_ON_FLOATS(Real{std::log1p(a)})}},
      {"tanh", {1, nullptr, RNNVM_ON_FLOATS(Real{std::tanh(a)})}},
      {"log10", {1, nullptr, RNNVM_ON_FLOATS(Real{std::log10(a)})}},
      {"sin", {1, nullptr, RNNVM_ON_FLOATS(Real{std::sin(a)})}},
      {"cos", {1, nullptr, RNNVM_ON_FLOATS(Real{std::cos(a)})}},
      {"__not__", {1, RNNVM_ON_INTEGERS(Bool{Not(a)})}},
      // These go through the tensors' lowerings, unless they are on bools.
      {"__and__", {}},
      {"__or__", {}},
      {"__xor__", {}},
  };
}

#undef RNNVM_ON_INTEGERS
#undef RNNVM_ON_FLOATS
#undef RNNVM_ON_BOTH

const std::map<std::string, NumberOperator>& Table() {
  static const auto* const table = new std::map(MakeTable());
  return *table;
}

std::optional<Expr> AsInteger(const Object& object) {
  if (const auto* number = object.As<Int>()) return number->value;
  if (const auto* truth = object.As<Bool>()) return truth->value;
  return std::nullopt;
}

}  // namespace

std::optional<double> AsKnownReal(const Object& object) {
  if (const auto* real = object.As<Real>(); real && !real->computed)
    return real->known;
  if (const auto integer = AsInteger(object)) return integer->AsConstant();
  return std::nullopt;
}

bool IsNumberOperator(const std::string& name) {
  return Table().contains(name);
}

bool HasIntegerForm(const std::string& name) {
  const NumberOperator& entry = Table().at(name);
  return entry.on_integers != nullptr || entry.on_floats == nullptr;
}

std::optional<Object> ComputeNumber(Heap& heap, const std::string& name,
                                    const Arguments& arguments) {
  const auto found = Table().find(name);
  if (found == Table().end() || arguments.size() != found->second.operands)
    return std::nullopt;
  const Object& first = arguments.front().object;
  const Object& last = arguments.back().object;
  if (const auto a = AsInteger(first), b = AsInteger(last); a && b) {
    if (first.Is<Bool>() && name == "__and__") return Bool{And(*a, *b)};
    if (first.Is<Bool>() && name == "__or__") return Bool{Or(*a, *b)};
    if (std::max(a->depth(), b->depth()) > ir::kMaxExprDepth) {
      return Refuse(heap.b, "an integer is computed in more than the limit of ",
                    ir::kMaxExprDepth, " steps. Keep it in a tensor.");
    }
    if (name == "floordiv" || name == "remainder") {
      heap.b.Check(NotEqual(*b, 0), "division by zero");
      // The result may also be computed where a branch skips this check.
      const bool is_safe = b->bounds().low > 0 || b->bounds().high < 0;
      return found->second.on_integers(*a, is_safe ? *b : *b + Equal(*b, 0));
    }
    if (found->second.on_integers) return found->second.on_integers(*a, *b);
  }
  if (const auto a = AsKnownReal(first), b = AsKnownReal(last);
      a && b && found->second.on_floats) {
    return found->second.on_floats(*a, *b);
  }
  return std::nullopt;
}

}  // namespace rnnvm::compiler::torch
