// The one way in which a subcommand writes a file.

#ifndef RNNVM_TOOLS_CLI_OUTPUT_FILE_H_
#define RNNVM_TOOLS_CLI_OUTPUT_FILE_H_

#include <ostream>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "tools/cli/input_files.h"

namespace rnnvm::cli {

class OutputFile {
 public:
  // An empty path asks for no file, and "-" for `standard_output`.
  OutputFile(std::string path, const InputFiles& inputs,
             std::ostream& standard_output);

  bool is_wanted() const { return !path_.empty(); }
  bool is_standard_output() const { return is_standard_output_; }

  // Refuses a file that the command has read. Write does so too, but a
  // subcommand asks before it starts on long work.
  absl::Status CheckIsNoInput() const;
  absl::Status Write(std::string_view bytes) const;

 private:
  std::string path_;
  const InputFiles& inputs_;
  std::ostream& standard_output_;
  bool is_standard_output_;
};

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_OUTPUT_FILE_H_
