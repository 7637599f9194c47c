// Writes a file completely or not at all. The command's POSIX calls for output
// are all here.

#ifndef RNNVM_TOOLS_CLI_WRITE_FILE_H_
#define RNNVM_TOOLS_CLI_WRITE_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace rnnvm::cli {

inline constexpr char kStandardOutputPath[] = "/dev/stdout";

// Whether `path` is the file, pipe or terminal that standard output goes to.
bool IsStandardOutput(const std::string& path);

// Follows symbolic links. A regular file is replaced and keeps its mode, and a
// failure keeps its contents. A device, a pipe or an open descriptor such as
// /dev/stdout is appended to.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_WRITE_FILE_H_
