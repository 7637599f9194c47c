#include "tools/cli/write_file.h"

#include <system_error>

#include "compiler/import/common/status_macros.h"
#include "platform/host/output.h"

namespace rnnvm::cli {

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  const std::error_code error = platform::WriteWholeFile(path, bytes);
  if (!error) return absl::OkStatus();
  return Invalid("cannot write '", path, "': ", error.message(),
                 platform::LacksRoom(error)
                     ? ". Make room, or choose another disk."
                     : ". Choose another path.");
}

}  // namespace rnnvm::cli
