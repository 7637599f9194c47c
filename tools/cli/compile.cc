#include <filesystem>
#include <string>
#include <system_error>

#include "absl/status/status.h"
#include "compiler/import/common/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/output_file.h"
#include "tools/cli/runner.h"

namespace rnnvm::cli {

absl::Status Compile(const Flags& flags, const Console& console) {
  if (std::error_code error;
      std::filesystem::equivalent(flags.program, flags.output, error)) {
    return Invalid("-o names the model itself. Choose another path.");
  }
  RNNVM_ASSIGN_OR_RETURN(const std::string program,
                         CompileModel(flags, console));
  return WriteFile(flags.output, program);
}

}  // namespace rnnvm::cli
