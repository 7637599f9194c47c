#include <string>
#include <utility>

#include "absl/status/status.h"
#include "compiler/import/common/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/runner.h"

namespace rnnvm::cli {

absl::Status Compile(const Flags& flags, const Io& io) {
  RNNVM_ASSIGN_OR_RETURN(compiler::File model,
                         io.input_files.Read(flags.program));
  RNNVM_RETURN_IF_ERROR(io.output_file.CheckIsNoInput());
  RNNVM_ASSIGN_OR_RETURN(const std::string program,
                         CompileModel(std::move(model), flags.compile, io));
  return io.output_file.Write(program);
}

}  // namespace rnnvm::cli
