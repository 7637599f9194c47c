#include "compiler/import/pytorch/pt2/program.h"

#include <algorithm>
#include <functional>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/limits.h"

namespace rnnvm::compiler::torch::exported {
namespace {

constexpr const char* kRemedy = ". Export the model again for this size.";

// Reads integer arithmetic as Python writes a guard, or as SymPy writes a size:
//   (L['x'].size()[1] % 2) == 0        Add(Symbol('s0', ...), Integer(1))
class Parser {
 public:
  // `lookup` gives the value of a size or a symbol.
  using Lookup = std::function<std::optional<Expr>(const std::string&)>;
  Parser(std::string_view text, Lookup lookup)
      : text_(text), lookup_(std::move(lookup)) {}

  // Null if the text has anything else, such as a float.
  std::optional<Expr> Parse() {
    const Expr result = Binary(0);
    return ok_ && text_.empty() ? std::optional(result) : std::nullopt;
  }

 private:
  struct Operator {
    std::string_view text;
    int level;
    Expr (*apply)(const Expr&, const Expr&);
  };
  static constexpr int kLevels = 5;

  bool Take(std::string_view word) {
    text_.remove_prefix(std::min(text_.find_first_not_of(' '), text_.size()));
    if (!text_.starts_with(word)) return false;
    text_.remove_prefix(word.size());
    return true;
  }

  std::string TakeThrough(char last) {
    const size_t length = std::min(text_.find(last), text_.size());
    std::string taken(text_.substr(0, length));
    text_.remove_prefix(std::min(length + 1, text_.size()));
    return taken;
  }

  Expr Binary(int level) {
    static constexpr auto kOperators = std::to_array<Operator>(
        {{"or", 0, ir::Or},
         {"and", 1, ir::And},
         {"==", 2, ir::Equal},
         {"!=", 2, ir::NotEqual},
         {"<=", 2, ir::LessEqual},
         {"<", 2, ir::Less},
         {">=", 2,
          [](const Expr& a, const Expr& b) { return LessEqual(b, a); }},
         {">", 2, [](const Expr& a, const Expr& b) { return Less(b, a); }},
         {"+", 3, [](const Expr& a, const Expr& b) { return a + b; }},
         {"-", 3, [](const Expr& a, const Expr& b) { return a - b; }},
         {"*", 4, [](const Expr& a, const Expr& b) { return a * b; }},
         {"//", 4, ir::FloorDiv},
         {"%", 4, ir::Mod}});
    if (level == kLevels) return Primary();
    for (Expr left = Binary(level + 1);;) {
      const auto found =
          std::ranges::find_if(kOperators, [&](const Operator& each) {
            return each.level == level && Take(each.text);
          });
      if (found == kOperators.end() || !ok_) return left;
      left = found->apply(left, Binary(level + 1));
    }
  }

  Expr Primary() {
    // Bounds both the depth and the length.
    ok_ &= ++operands_ <= kMaxNesting;
    if (!ok_) return 0;
    if (Take("-")) return -Primary();
    if (Take("not ")) return Not(Binary(2));
    if (Take("(") || Take("Integer(")) return Fold(nullptr);
    if (Take("Add("))
      return Fold([](const Expr& a, const Expr& b) { return a + b; });
    if (Take("Mul("))
      return Fold([](const Expr& a, const Expr& b) { return a * b; });
    if (Take("max(")) return Fold(ir::Max);
    if (Take("min(")) return Fold(ir::Min);
    if (Take("Symbol('")) {
      const std::string name = TakeThrough('\'');
      TakeThrough(')');
      return Known(lookup_(name));
    }
    if (text_.starts_with("L[")) {
      const std::string tensor = TakeThrough('(');
      return Known(lookup_(tensor + "(" + TakeThrough(']') + "]"));
    }
    const std::string digits(
        text_.substr(0, text_.find_first_not_of("0123456789")));
    text_.remove_prefix(digits.size());
    int64_t number = 0;
    ok_ &= absl::SimpleAtoi(digits, &number);
    return number;
  }

  Expr Fold(Expr (*combine)(const Expr&, const Expr&)) {
    Expr result = Binary(0);
    while (combine != nullptr && ok_ && Take(","))
      result = combine(result, Binary(0));
    ok_ &= Take(")");
    return result;
  }

  Expr Known(const std::optional<Expr>& value) {
    ok_ &= value.has_value();
    return value.value_or(0);
  }

  std::string_view text_;
  Lookup lookup_;
  int operands_ = 0;
  bool ok_ = true;
};

// Checks that the size is `factor * symbol + offset`, with the symbol in range.
void CheckRange(Builder& b, const Program& program, const std::string& formula,
                const Expr& size) {
  std::string symbol;
  const auto value_at = [&](int64_t value) {
    const auto lookup = [&](const std::string& name) -> std::optional<Expr> {
      if (symbol.empty()) symbol = name;
      return name == symbol ? std::optional<Expr>(value) : std::nullopt;
    };
    return Parser(formula, lookup).Parse().value_or(0).constant_term();
  };
  const int64_t offset = value_at(0);
  const int64_t factor = value_at(1) - offset;
  const auto range = program.ranges.find(symbol);
  if (range == program.ranges.end() || factor < 1 || factor > kMaxSize ||
      std::abs(offset) > kMaxSize)
    return;
  b.Check(Equal(Mod(size - offset, factor), 0),
          absl::StrCat(
              "a size is {}, but the export holds only for sizes of the form ",
              factor, "*n + ", offset, kRemedy),
          {size});
  // torch.export assumes that no size is below 2, and does not enforce it.
  const auto [low, high] = range->second;
  if (low > 2) {
    b.Check(LessEqual(factor * low + offset, size),
            absl::StrCat("a size is {}, but the export holds only from ",
                         factor * low + offset, " on", kRemedy),
            {size});
  }
  if (high < kMaxSize) {
    b.Check(LessEqual(size, factor * high + offset),
            absl::StrCat("a size is {}, but the export holds only up to ",
                         factor * high + offset, kRemedy),
            {size});
  }
}

void CheckGuard(Builder& b, const Program& program, const Values& inputs,
                const std::string& guard) {
  // These come from PyTorch's special handling of the sizes 0 and 1.
  if ((guard.ends_with(" != 0") || guard.ends_with(" != 1")) &&
      !absl::StrContains(guard, '%'))
    return;
  bool has_dynamic_size = false;
  const auto lookup = [&](const std::string& text) -> std::optional<Expr> {
    const std::optional<InputAxis> found = FindInputAxis(text, program.inputs);
    if (!found) return std::nullopt;
    has_dynamic_size |=
        !(*program.inputs[found->input].shape)[found->axis].value;
    return inputs[found->input].dim(static_cast<int>(found->axis));
  };
  const std::optional<Expr> condition = Parser(guard, lookup).Parse();
  // An equality on static sizes only records the example; --input overrides it.
  if (!condition || (!has_dynamic_size && absl::StrContains(guard, "] == ")))
    return;
  b.Check(*condition,
          absl::StrCat("the export holds only if ", guard, kRemedy));
}

}  // namespace

void CheckSizeConditions(Builder& b, const Program& program,
                         const Values& inputs) {
  for (const auto& [at, formula] : program.size_formulas) {
    b.SetSource(absl::StrCat("axis ", at.axis, " of input '",
                             program.inputs[at.input].name, "'"));
    CheckRange(b, program, formula,
               inputs[at.input].dim(static_cast<int>(at.axis)));
  }
  b.SetSource("the inputs");
  for (const std::string& guard : program.guards)
    CheckGuard(b, program, inputs, guard);
}

}  // namespace rnnvm::compiler::torch::exported
