#include <string>
#include <utility>

#include "absl/status/status.h"
#include "compiler/import/common/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/numpy_format.h"
#include "tools/cli/output_file.h"
#include "tools/cli/runner.h"

namespace rnnvm::cli {

absl::Status Run(const Flags& flags, const Console& console) {
  RNNVM_ASSIGN_OR_RETURN(Arrays inputs, ReadInputs(flags));
  RNNVM_ASSIGN_OR_RETURN(Runner runner, Runner::Open(flags, inputs, console));
  RNNVM_ASSIGN_OR_RETURN(const Arrays outputs,
                         runner.Run(std::move(inputs), flags.steps));
  if (flags.output.empty()) {
    for (const Array& output : outputs) console.out << ToText(output);
    return absl::OkStatus();
  }
  RNNVM_ASSIGN_OR_RETURN(const std::string archive, EncodeNpz(outputs));
  return WriteFile(flags.output, archive);
}

}  // namespace rnnvm::cli
