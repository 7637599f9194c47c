// Writes a ZIP file in memory, without compression.

#ifndef RNNVM_TOOLS_CLI_ZIP_WRITER_H_
#define RNNVM_TOOLS_CLI_ZIP_WRITER_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace rnnvm::cli {

using ZipMember = std::pair<std::string, std::string>;  // Name and contents.

absl::StatusOr<std::string> EncodeZip(const std::vector<ZipMember>& members);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_ZIP_WRITER_H_
