// Writes a file completely or not at all, or says what to do.

#ifndef RNNVM_TOOLS_CLI_WRITE_FILE_H_
#define RNNVM_TOOLS_CLI_WRITE_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace rnnvm::cli {

inline constexpr char kStandardOutputPath[] = "/dev/stdout";

// As platform::WriteWholeFile.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_WRITE_FILE_H_
