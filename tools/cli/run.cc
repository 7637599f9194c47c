#include <algorithm>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "compiler/import/common/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/numpy_format.h"
#include "tools/cli/recording.h"
#include "tools/cli/runner.h"
#include "tools/cli/sound.h"

namespace rnnvm::cli {

namespace {

absl::Status WriteWav(Array output, const Runner& runner, const Io& io) {
  if (output.shape.empty()) output.shape = {1};
  if (output.time_axis < 0)
    output.time_axis = static_cast<int>(std::ranges::max_element(output.shape) -
                                        output.shape.begin());
  if (!output.IsSound()) {
    RNNVM_ASSIGN_OR_RETURN(output.sound.rate, SampleRateOf(runner.program()));
  }
  if (!output.IsSound()) {
    return Invalid("the sample rate of output '", output.name,
                   "' is not known. Compile with --metadata sample_rate=HZ, or "
                   "name a .npz file.");
  }
  RNNVM_ASSIGN_OR_RETURN(const std::string file, EncodeWav(output, io.err));
  return io.output_file.Write(file);
}

}  // namespace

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
                         RunRecording(runner, std::move(inputs), flags, io));
  if (!io.output_file.is_wanted()) {
    for (const Array& output : outputs) io.out << ToText(output);
    return absl::OkStatus();
  }
  if (absl::EndsWithIgnoreCase(flags.output, ".wav") && !outputs.empty())
    return WriteWav(outputs[0], runner, io);
  if (wants_npy) return io.output_file.Write(EncodeNpy(outputs[0]));
  RNNVM_ASSIGN_OR_RETURN(const std::string archive, EncodeNpz(outputs));
  return io.output_file.Write(archive);
}

}  // namespace rnnvm::cli
