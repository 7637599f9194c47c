#include "compiler/import/pytorch/torchscript/library.h"

#include <cstddef>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler::torch::script {

absl::StatusOr<const Line*> Library::Find(const std::string& name) {
  const size_t dot = name.rfind('.');
  const std::string file = absl::StrCat(
      "code/", absl::StrReplaceAll(name.substr(0, dot), {{".", "/"}}), ".py");
  if (!files_.contains(file)) {
    RNNVM_ASSIGN_OR_RETURN(const std::string source, archive_.Read(file));
    absl::StatusOr<std::vector<Line>> lines = Tokenize(source);
    if (!lines.ok()) return Invalid(file, ": ", lines.status().message());
    files_[file] = *std::move(lines);
  }
  for (const Line& line : files_[file]) {
    if (line.tokens.size() > 1 && line.tokens[1].text == name.substr(dot + 1))
      return &line;
  }
  return Invalid("'", name,
                 "' is missing from the archive's code. Save the model again.");
}

const Line* Library::FindMember(const Line& class_line,
                                const std::string& name) {
  for (const Line& line : class_line.children) {
    if (line.tokens.size() > 1 &&
        line.tokens[IsDefinition(line) ? 1 : 0].text == name)
      return &line;
  }
  return nullptr;
}

absl::StatusOr<const Definition*> Library::Parse(const Line& definition_line) {
  if (!definitions_.contains(&definition_line)) {
    RNNVM_ASSIGN_OR_RETURN(definitions_[&definition_line],
                           ParseDefinition(definition_line));
  }
  return &definitions_[&definition_line];
}

}  // namespace rnnvm::compiler::torch::script
