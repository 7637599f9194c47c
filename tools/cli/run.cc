#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "compiler/import/common/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/numpy_format.h"
#include "tools/cli/runner.h"

namespace rnnvm::cli {

absl::Status Run(const Flags& flags, const Io& io) {
  RNNVM_ASSIGN_OR_RETURN(Arrays inputs, ReadInputs(flags, io));
  RNNVM_ASSIGN_OR_RETURN(Runner runner, Runner::Open(flags, inputs, io));
  const bool wants_npy = absl::EndsWithIgnoreCase(flags.output, ".npy");
  if (wants_npy && runner.outputs().size() != 1) {
    return Invalid("'", flags.output,
                   "' can hold one array, but the program has ",
                   runner.outputs().size(), " outputs. Name a .npz file.");
  }
  RNNVM_ASSIGN_OR_RETURN(const Arrays outputs,
                         runner.Run(std::move(inputs), flags.steps));
  if (!io.output_file.is_wanted()) {
    for (const Array& output : outputs) io.out << ToText(output);
    return absl::OkStatus();
  }
  if (wants_npy) return io.output_file.Write(EncodeNpy(outputs[0]));
  RNNVM_ASSIGN_OR_RETURN(const std::string archive, EncodeNpz(outputs));
  return io.output_file.Write(archive);
}

}  // namespace rnnvm::cli
