// The files that one command reads.

#ifndef RNNVM_TOOLS_CLI_INPUT_FILES_H_
#define RNNVM_TOOLS_CLI_INPUT_FILES_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/common/file.h"

namespace rnnvm::cli {

class InputFiles {
 public:
  // "-" is standard input. A pipe that is named twice gives the same bytes.
  absl::StatusOr<compiler::File> Read(const std::string& path);
  // Records a file that other code has read.
  void Add(const std::string& path) { paths_.push_back(path); }

  const std::vector<std::string>& paths() const { return paths_; }
  // The path by which the file at `path` was read, if it was.
  std::optional<std::string> Find(const std::string& path) const;

 private:
  std::vector<std::string> paths_;
  std::map<std::string, std::string> piped_;  // Contents, by path.
};

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_INPUT_FILES_H_
