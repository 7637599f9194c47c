// Parses the subset of Python that PyTorch writes into its archives, where
// every operator is a call and a function returns only at its end.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_SYNTAX_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_SYNTAX_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/pytorch/eval/object.h"
#include "compiler/import/pytorch/torchscript/syntax.h"

namespace rnnvm::compiler::torch::script {

struct Token {
  enum class Kind : uint8_t { kName, kNumber, kString, kPunctuation };
  Kind kind = Kind::kName;
  std::string text;  // A string's escapes are resolved.
};

// A logical line, with the lines that are indented under it.
struct Line {
  int number = 0;
  std::vector<Token> tokens;  // Never empty.
  std::vector<Line> children;
};

// Splits source into nested lines of tokens.
absl::StatusOr<std::vector<Line>> Tokenize(std::string_view source);

struct Expression {
  enum class Kind : uint8_t {
    kLiteral,
    kName,       // `name`
    kAttribute,  // operands[0].name
    kCall,       // operands[0](the other operands)
    kKeyword,    // name=operands[0], in a call.
    kSubscript,  // operands[0][the other operands]
    kTuple,
    kList,
    kDict,      // Keys and values in turn.
    kOperator,  // The ATen operator `name`.
  };
  Kind kind = Kind::kLiteral;
  std::string name;
  std::vector<Expression> operands;
  Object literal;

  // Such as "a.b.c"; empty for any other expression.
  std::string DottedName() const;
};

struct Statement {
  enum class Kind : uint8_t {
    kEvaluate,  // value
    kAssign,    // target = value
    kReturn,    // return value
    kIf,        // if value: body, else: otherwise
    kFor,       // for target in range(value): body
    kWhile,     // while value: body
    kWith,      // with value: body
  };
  Kind kind = Kind::kEvaluate;
  int line = 0;
  Expression target;
  Expression value;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
};

struct Parameter {
  std::string name;
  Expression type;
  std::optional<Expression> fallback;
};

struct Definition {
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<Statement> body;
  std::set<std::string> variables;  // With the parameters.
};

// A line that starts with "def".
absl::StatusOr<Definition> ParseDefinition(const Line& line);

// A line of a class such as `size : Final[int] = 4`.
absl::StatusOr<Parameter> ParseField(const Line& line);

}  // namespace rnnvm::compiler::torch::script

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_SYNTAX_H_
