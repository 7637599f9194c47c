#include "compiler/import/pytorch/ops/numbers.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>

#include "absl/strings/str_cat.h"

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

Object Whole(double number) {
  if (std::abs(number) < 0x1p63) return Int{static_cast<int64_t>(number)};
  return Poison{"a float is too large for an int"};
}

std::map<std::string, NumberOperator> MakeTable() {
  return {
      {"add", {2, RNNVM_ON_INTEGERS(Int{a + b}), RNNVM_ON_FLOATS(Real{a + b})}},
      {"sub", {2, RNNVM_ON_INTEGERS(Int{a - b}), RNNVM_ON_FLOATS(Real{a - b})}},
      {"mul", {2, RNNVM_ON_INTEGERS(Int{a * b}), RNNVM_ON_FLOATS(Real{a * b})}},
      {"div", {2, nullptr, RNNVM_ON_FLOATS(Real{a / b})}},
      {"floordiv",
       {2, RNNVM_ON_INTEGERS(Int{FloorDiv(a, b)}),
        RNNVM_ON_FLOATS(Real{std::floor(a / b)})}},
      {"remainder",
       {2, RNNVM_ON_INTEGERS(Int{Mod(a, b)}),
        RNNVM_ON_FLOATS(Real{std::fmod(b + std::fmod(a, b), b)})}},
      {"pow", {2, nullptr, RNNVM_ON_FLOATS(Real{std::pow(a, b)})}},
      {"min",
       {2, RNNVM_ON_INTEGERS(Int{Min(a, b)}),
        RNNVM_ON_FLOATS(Real{std::min(a, b)})}},
      {"max",
       {2, RNNVM_ON_INTEGERS(Int{Max(a, b)}),
        RNNVM_ON_FLOATS(Real{std::max(a, b)})}},
      {"eq",
       {2, RNNVM_ON_INTEGERS(Bool{Equal(a, b)}),
        RNNVM_ON_FLOATS(Bool{a == b})}},
      {"ne",
       {2, RNNVM_ON_INTEGERS(Bool{NotEqual(a, b)}),
        RNNVM_ON_FLOATS(Bool{a != b})}},
      {"lt",
       {2, RNNVM_ON_INTEGERS(Bool{Less(a, b)}), RNNVM_ON_FLOATS(Bool{a < b})}},
      {"le",
       {2, RNNVM_ON_INTEGERS(Bool{LessEqual(a, b)}),
        RNNVM_ON_FLOATS(Bool{a <= b})}},
      {"gt",
       {2, RNNVM_ON_INTEGERS(Bool{Less(b, a)}), RNNVM_ON_FLOATS(Bool{a > b})}},
      {"ge",
       {2, RNNVM_ON_INTEGERS(Bool{LessEqual(b, a)}),
        RNNVM_ON_FLOATS(Bool{a >= b})}},
      {"neg", {1, RNNVM_ON_INTEGERS(Int{-a}), RNNVM_ON_FLOATS(Real{-a})}},
      {"abs",
       {1, RNNVM_ON_INTEGERS(Int{Max(a, -a)}),
        RNNVM_ON_FLOATS(Real{std::abs(a)})}},
      {"floor",
       {1, RNNVM_ON_INTEGERS(Int{a}), RNNVM_ON_FLOATS(Whole(std::floor(a)))}},
      {"ceil",
       {1, RNNVM_ON_INTEGERS(Int{a}), RNNVM_ON_FLOATS(Whole(std::ceil(a)))}},
      {"trunc",
       {1, RNNVM_ON_INTEGERS(Int{a}), RNNVM_ON_FLOATS(Whole(std::trunc(a)))}},
      {"round",
       {1, RNNVM_ON_INTEGERS(Int{a}),
        RNNVM_ON_FLOATS(Real{std::nearbyint(a)})}},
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
      return heap.b.Refuse(
          absl::StrCat("an integer is computed in more than the limit of ",
                       ir::kMaxExprDepth, " steps. Keep it in a tensor."));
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
