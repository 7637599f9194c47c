// Writes a file completely or not at all.

#ifndef RNNVM_TOOLS_CLI_OUTPUT_FILE_H_
#define RNNVM_TOOLS_CLI_OUTPUT_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace rnnvm::cli {

// A failure keeps what was at `path`. A device or a pipe is written directly.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_OUTPUT_FILE_H_
