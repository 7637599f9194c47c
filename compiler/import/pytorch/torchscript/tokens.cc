#include "compiler/import/pytorch/torchscript/syntax.h"

#include <cstddef>
#include <utility>

#include "absl/strings/ascii.h"
#include "compiler/import/common/limits.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler::torch::script {
namespace {

constexpr int kMaxTokens = 1 << 22;

bool IsNamePart(char c) {
  return absl::ascii_isalnum(c) || c == '_' || (c & 0x80) != 0;
}

class Tokenizer {
 public:
  explicit Tokenizer(std::string_view source) : rest_(source) {}

  absl::StatusOr<std::vector<Line>> ReadAll() {
    std::vector<Line> lines;
    // The blocks that are open, each with its indentation.
    std::vector<std::pair<size_t, std::vector<Line>*>> open = {{0, &lines}};
    while (!rest_.empty()) {
      const size_t indent = TakeWhile([](char c) { return c == ' '; }).size();
      Line line = ReadLine();
      if (token_count_ > kMaxTokens)
        return Invalid("it has more than the limit of ", kMaxTokens,
                       " tokens. Write long repetitions as loops.");
      if (line.tokens.empty()) continue;
      while (indent < open.back().first) open.pop_back();
      if (indent > open.back().first) {
        if (open.back().second->empty() || open.size() > kMaxNesting) {
          return Invalid("line ", line.number,
                         " is indented wrongly, or deeper than the limit of ",
                         kMaxNesting);
        }
        open.emplace_back(indent, &open.back().second->back().children);
      }
      open.back().second->push_back(std::move(line));
    }
    return lines;
  }

 private:
  char Take() {
    if (rest_.empty()) return '\n';
    const char c = rest_[0];
    rest_.remove_prefix(1);
    number_ += c == '\n';
    return c;
  }

  template <typename Predicate>
  std::string TakeWhile(const Predicate& accepts) {
    std::string text;
    while (!rest_.empty() && accepts(rest_[0])) text += Take();
    return text;
  }

  Line ReadLine() {
    Line line{number_};
    int open_brackets = 0;
    while (!rest_.empty() && token_count_ <= kMaxTokens) {
      const char c = rest_[0];
      if (c == '#') {
        TakeWhile([](char next) { return next != '\n'; });
      } else if (absl::ascii_isspace(c)) {
        if (Take() == '\n' && open_brackets <= 0) break;
      } else {
        line.tokens.push_back(ReadToken());
        ++token_count_;
        open_brackets += (c == '(' || c == '[' || c == '{') -
                         (c == ')' || c == ']' || c == '}');
      }
    }
    return line;
  }

  Token ReadToken() {
    if (absl::ascii_isdigit(rest_[0])) {
      std::string text =
          TakeWhile([](char c) { return IsNamePart(c) || c == '.'; });
      if (text.ends_with('e') &&
          (rest_.starts_with('-') || rest_.starts_with('+'))) {
        text += Take();
        text += TakeWhile(absl::ascii_isdigit);
      }
      return {Token::Kind::kNumber, text};
    }
    if (IsNamePart(rest_[0]))
      return {Token::Kind::kName, TakeWhile(IsNamePart)};
    const char first = Take();
    if (first == '"' || first == '\'')
      return {Token::Kind::kString, ReadString(first)};
    return {Token::Kind::kPunctuation, {first}};
  }

  std::string ReadString(char quote) {
    std::string text;
    while (!rest_.empty()) {
      const char c = Take();
      if (c == quote) break;
      text += c == '\\' ? ReadEscape() : c;
    }
    return text;
  }

  char ReadEscape() {
    constexpr std::string_view kLetters = "abfnrtv";
    constexpr std::string_view kControls = "\a\b\f\n\r\t\v";
    const char c = Take();
    if (const size_t index = kLetters.find(c); index != std::string_view::npos)
      return kControls[index];
    if (!absl::ascii_isdigit(c)) return c;
    // PyTorch writes other bytes as three octal digits.
    int code = c - '0';
    for (int digit = 1;
         digit < 3 && !rest_.empty() && absl::ascii_isdigit(rest_[0]); ++digit)
      code = 8 * code + Take() - '0';
    return static_cast<char>(code);
  }

  std::string_view rest_;
  int token_count_ = 0;
  int number_ = 1;
};

}  // namespace

absl::StatusOr<std::vector<Line>> Tokenize(std::string_view source) {
  return Tokenizer(source).ReadAll();
}

}  // namespace rnnvm::compiler::torch::script
