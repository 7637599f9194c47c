#include "compiler/import/pytorch/torchscript/syntax.h"

#include <cstddef>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/limits.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler::torch::script {
namespace {

using Kind = Expression::Kind;

// An expression of one operand, which it takes over without copying.
Expression Wrap(Kind kind, std::string name, Expression operand) {
  Expression wrapped{kind, std::move(name)};
  wrapped.operands.push_back(std::move(operand));
  return wrapped;
}

// Parses one line. The first error sticks in `status`, and ends the line.
class LineParser {
 public:
  LineParser(const Line& line, absl::Status& status)
      : line_(line), status_(status) {}

  bool AtEnd() const { return next_ >= line_.tokens.size() || !status_.ok(); }

  bool Sees(std::string_view text, size_t ahead = 0) const {
    return !AtEnd() && next_ + ahead < line_.tokens.size() &&
           line_.tokens[next_ + ahead].kind != Token::Kind::kString &&
           line_.tokens[next_ + ahead].text == text;
  }

  bool Accept(std::string_view text) {
    const bool seen = Sees(text);
    next_ += seen;
    return seen;
  }

  void Expect(const std::string& text) {
    if (!Accept(text)) Reject("'" + text + "'");
  }

  void ExpectEnd() {
    if (!AtEnd()) Reject("the end of the line");
  }

  void Reject(const std::string& wanted) {
    status_.Update(
        Invalid("line ", line_.number, ": expected ", wanted, ", but found ",
                AtEnd() ? "the end" : "'" + line_.tokens[next_].text + "'"));
  }

  std::string Name() {
    if (!AtEnd() && line_.tokens[next_].kind == Token::Kind::kName)
      return line_.tokens[next_++].text;
    Reject("a name");
    return "";
  }

  Parameter ParseParameter() {
    Parameter parameter{Name(), {Kind::kName, "Tensor"}};
    if (Accept(":")) parameter.type = ParseExpression();
    if (Accept("=")) parameter.fallback = ParseExpression();
    return parameter;
  }

  // One expression, or with commas a tuple without parentheses.
  Expression ParseExpressions() {
    Expression first = ParseExpression();
    if (!Sees(",")) return first;
    Expression tuple = Wrap(Kind::kTuple, "", std::move(first));
    while (Accept(",") && !AtEnd() && !Sees("=") && !Sees(")"))
      tuple.operands.push_back(ParseExpression());
    return tuple;
  }

  Expression ParseExpression() {
    const int outer_depth = depth_;
    Deepen();
    Expression expression;
    if (Accept("-")) {
      expression = Negated();
    } else if (Accept("not")) {
      expression = Wrap(Kind::kOperator, "__not__", ParseExpression());
    } else {
      expression = ParseAtom();
      while (ParseSuffix(expression)) Deepen();
    }
    depth_ = outer_depth;
    return expression;
  }

 private:
  void Deepen() {
    if (++depth_ > kMaxNesting)
      Reject(absl::StrCat("an expression within the nesting limit of ",
                          kMaxNesting));
  }

  // The most negative integer has no positive literal.
  Expression Negated() {
    if (!AtEnd() && line_.tokens[next_].kind == Token::Kind::kNumber)
      return ParseNumber("-");
    return Wrap(Kind::kOperator, "neg", ParseExpression());
  }

  Expression ParseNumber(const std::string& sign) {
    const std::string text = sign + line_.tokens[next_].text;
    Expression number;
    if (int64_t integer = 0; absl::SimpleAtoi(text, &integer)) {
      number.literal = Int{integer};
    } else if (double real = 0; absl::SimpleAtod(text, &real)) {
      number.literal = Real{real};
    } else {
      Reject("a real number");
    }
    ++next_;
    return Sees("+") || Sees("-") ? WithImaginaryPart(std::move(number))
                                  : number;
  }

  // A complex number is written as in 0.5-2.j.
  Expression WithImaginaryPart(Expression real) {
    std::string text = line_.tokens[next_++].text;
    if (!AtEnd()) text += line_.tokens[next_].text;
    double imaginary = 0;
    if (!text.ends_with('j') ||
        !absl::SimpleAtod(text.substr(0, text.size() - 1), &imaginary))
      Reject("an imaginary number");
    ++next_;
    Expression number = Wrap(Kind::kOperator, "Complex", std::move(real));
    number.operands.push_back({.literal = Real{imaginary}});
    return number;
  }

  Expression ParseAtom() {
    if (!AtEnd() && line_.tokens[next_].kind == Token::Kind::kNumber)
      return ParseNumber("");
    if (!AtEnd() && line_.tokens[next_].kind == Token::Kind::kString)
      return {.literal = line_.tokens[next_++].text};
    if (Accept("None")) return {};
    if (Accept("True")) return {.literal = Bool{1}};
    if (Accept("False")) return {.literal = Bool{0}};
    if (Accept("[")) return ParseItems({Kind::kList}, "]");
    if (Accept("{")) return ParseItems({Kind::kDict}, "}");
    if (!Accept("(")) return {Kind::kName, Name()};
    Expression inner =
        Sees(")") ? Expression{Kind::kTuple} : ParseExpressions();
    Expect(")");
    return inner;
  }

  bool ParseSuffix(Expression& expression) {
    if (Accept(".")) {
      expression = Wrap(Kind::kAttribute, Name(), std::move(expression));
    } else if (Accept("(")) {
      expression =
          ParseItems(Wrap(Kind::kCall, "", std::move(expression)), ")");
    } else if (Accept("[")) {
      expression =
          ParseItems(Wrap(Kind::kSubscript, "", std::move(expression)), "]");
    } else {
      return false;
    }
    return true;
  }

  Expression ParseItems(Expression list, const std::string& closer) {
    while (!AtEnd() && !Sees(closer)) {
      if (list.kind == Kind::kCall && Sees("=", 1)) {
        std::string keyword = Name();
        Expect("=");
        list.operands.push_back(
            Wrap(Kind::kKeyword, std::move(keyword), ParseExpression()));
      } else {
        list.operands.push_back(ParseExpression());
      }
      if (list.kind == Kind::kDict) {
        Expect(":");
        list.operands.push_back(ParseExpression());
      }
      if (!Accept(",")) break;
    }
    Expect(closer);
    return list;
  }

  const Line& line_;
  absl::Status& status_;
  size_t next_ = 0;
  int depth_ = 0;
};

void CollectVariables(const Expression& target,
                      std::set<std::string>& variables) {
  if (target.kind == Kind::kName) variables.insert(target.name);
  if (target.kind != Kind::kTuple) return;
  for (const Expression& item : target.operands)
    CollectVariables(item, variables);
}

// Returns whether a block must follow.
bool ParseStatement(LineParser& parser, Statement& statement) {
  using enum Statement::Kind;
  if (parser.Accept("for")) {
    statement.target = {Kind::kName, parser.Name()};
    parser.Expect("in");
    parser.Expect("range");
    statement.kind = kFor;
  } else if (parser.Accept("if")) {
    statement.kind = kIf;
  } else if (parser.Accept("while")) {
    statement.kind = kWhile;
  } else if (parser.Accept("with")) {
    statement.kind = kWith;
  } else if (parser.Accept("return")) {
    statement.kind = kReturn;
  }
  statement.value = parser.ParseExpressions();
  if (statement.kind == kWith && parser.Accept("as"))
    statement.target = {Kind::kName, parser.Name()};
  if (statement.kind != kEvaluate) return statement.kind != kReturn;
  if (parser.Accept(":"))
    parser.ParseExpression();  // The annotation is not needed.
  if (parser.Accept("=")) {
    statement.kind = kAssign;
    statement.target =
        std::exchange(statement.value, parser.ParseExpressions());
  }
  return false;
}

std::vector<Statement> ParseBlock(const std::vector<Line>& lines,
                                  bool may_return, Definition& definition,
                                  absl::Status& status) {
  std::vector<Statement> block;
  for (const Line& line : lines) {
    LineParser parser(line, status);
    if (parser.Accept("pass")) continue;
    if (parser.Sees("return") && (!may_return || &line != &lines.back()))
      parser.Reject("a statement other than an early return");
    if (!block.empty() && block.back().kind == Statement::Kind::kIf &&
        parser.Accept("else")) {
      block.back().otherwise =
          ParseBlock(line.children, /*may_return=*/false, definition, status);
      continue;
    }
    if (parser.Accept("def")) {
      // Only fork() has an inner function. Run it here, and let its name stand
      // for its result.
      const Expression name = {Kind::kName, parser.Name()};
      definition.variables.insert(name.name);
      for (Statement& inner :
           ParseBlock(line.children, /*may_return=*/true, definition, status)) {
        if (inner.kind == Statement::Kind::kReturn)
          inner = {Statement::Kind::kAssign, inner.line, name, inner.value};
        block.push_back(std::move(inner));
      }
      if (!name.name.starts_with("__forked_function"))
        parser.Reject("a forked function");
      continue;
    }
    Statement statement{.line = line.number};
    if (ParseStatement(parser, statement)) {
      parser.Expect(":");
      statement.body =
          ParseBlock(line.children, /*may_return=*/false, definition, status);
    } else if (!line.children.empty()) {
      parser.Reject("a statement that takes a block");
    }
    parser.ExpectEnd();
    CollectVariables(statement.target, definition.variables);
    block.push_back(std::move(statement));
  }
  return block;
}

}  // namespace

std::string Expression::DottedName() const {
  if (kind == Kind::kName) return name;
  const std::string front =
      kind == Kind::kAttribute ? operands[0].DottedName() : "";
  return front.empty() ? "" : front + "." + name;
}

absl::StatusOr<Definition> ParseDefinition(const Line& line) {
  absl::Status status;
  LineParser parser(line, status);
  parser.Expect("def");
  Definition definition{parser.Name()};
  parser.Expect("(");
  while (!parser.AtEnd() && !parser.Sees(")")) {
    definition.variables.insert(
        definition.parameters.emplace_back(parser.ParseParameter()).name);
    if (!parser.Accept(",")) break;
  }
  parser.Expect(")");  // The return annotation is not needed.
  definition.body =
      ParseBlock(line.children, /*may_return=*/true, definition, status);
  RNNVM_RETURN_IF_ERROR(status);
  return definition;
}

absl::StatusOr<Parameter> ParseField(const Line& line) {
  absl::Status status;
  Parameter field = LineParser(line, status).ParseParameter();
  RNNVM_RETURN_IF_ERROR(status);
  return field;
}

}  // namespace rnnvm::compiler::torch::script
