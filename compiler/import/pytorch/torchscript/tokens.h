// Splits TorchScript source into nested lines of tokens.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_TOKENS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_TOKENS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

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

absl::StatusOr<std::vector<Line>> Tokenize(std::string_view source);

}  // namespace rnnvm::compiler::torch::script

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_TOKENS_H_
