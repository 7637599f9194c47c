// The classes and functions of a TorchScript archive. Each is parsed when it is
// first needed, so code that is never reached can do no harm.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_LIBRARY_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_LIBRARY_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/common/zip_archive.h"
#include "compiler/import/pytorch/torchscript/syntax.h"

namespace rnnvm::compiler::torch::script {

// Names are qualified, such as "__torch__.models.Net".
class Library {
 public:
  explicit Library(const ZipArchive& archive) : archive_(archive) {}

  // A class or a function.
  absl::StatusOr<const Line*> Find(const std::string& name);
  // A method, a field or a constant of a class; null if there is none.
  static const Line* FindMember(const Line& class_line,
                                const std::string& name);
  absl::StatusOr<const Definition*> Parse(const Line& definition_line);

  static bool IsDefinition(const Line& line) {
    return line.tokens[0].text == "def";
  }
  static bool IsNamedTuple(const Line& line) {
    return line.tokens.size() > 3 && line.tokens[3].text == "NamedTuple";
  }

 private:
  const ZipArchive& archive_;
  std::map<std::string, std::vector<Line>> files_;
  std::map<const Line*, Definition> definitions_;
};

}  // namespace rnnvm::compiler::torch::script

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_LIBRARY_H_
