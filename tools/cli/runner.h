// A loaded program with one context, on top of the C API.

#ifndef RNNVM_TOOLS_CLI_RUNNER_H_
#define RNNVM_TOOLS_CLI_RUNNER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "rnnvm/rnnvm.h"
#include "tools/cli/array.h"
#include "tools/cli/commands.h"
#include "vm/inspection.h"

namespace rnnvm::cli {

using Ports = std::vector<const rnnvm_tensor_info*>;

// Such as "f32[B, 40]".
std::string TypeOf(const rnnvm_tensor_info& port);

// Reads flags.arrays. An array has a name only if the command line gave one, or
// if it comes from a .npz file.
absl::StatusOr<Arrays> ReadInputs(const Flags& flags, const Io& io);

// Compiles a model, and shows its warnings and any IR dump.
absl::StatusOr<std::string> CompileModel(compiler::File model,
                                         const compiler::Options& options,
                                         const Io& io);

// The arguments of rnnvm_run, which point into the arrays that they came from.
struct CallArguments {
  std::vector<rnnvm_input> inputs;
  std::vector<rnnvm_output> outputs;
};

class Runner {
 public:
  // Loads flags.program. A model is compiled first: for the shapes of `given`,
  // unless there are --input flags. All inputs are then known, so it also
  // refuses an output file that is one of them.
  static absl::StatusOr<Runner> Open(const Flags& flags, const Arrays& given,
                                     const Io& io);
  // The same for a file that has been read.
  static absl::StatusOr<Runner> Open(compiler::File file, const Flags& flags,
                                     const Arrays& given, const Io& io);

  // Replaces the context by a new one.
  absl::Status Restart(const rnnvm_options& options);

  const rnnvm_program& program() const { return *program_; }
  rnnvm_context& context() const { return *context_; }
  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }
  const Ports& states() const { return states_; }

  // One array for each input, in signature order and of its type.
  absl::StatusOr<Arrays> Arrange(Arrays given) const;
  // Zeros for each input. A dynamic size that `sizes` lacks is 1, or one hop.
  absl::StatusOr<Arrays> Zeros(const Sizes& sizes = {}) const;
  // With `step`, takes that position of each array's first axis.
  absl::StatusOr<CallArguments> Prepare(
      const Arrays& inputs, std::optional<int64_t> step = std::nullopt) const;

  absl::Status Call(CallArguments& arguments);
  absl::StatusOr<std::vector<vm::ProfileEvent>> Profile(
      CallArguments& arguments);
  absl::StatusOr<Arrays> RunOnce(const Arrays& inputs,
                                 std::optional<int64_t> step = std::nullopt);
  // Calls once for each position of the arrays' first axis, stacking the
  // outputs.
  absl::StatusOr<Arrays> RunSteps(const Arrays& inputs);

 private:
  absl::Status Fit(Array& array, size_t input) const;

  std::shared_ptr<rnnvm_program> program_;
  std::shared_ptr<rnnvm_context> context_;
  Ports inputs_;
  Ports outputs_;
  Ports states_;
  std::vector<int> input_time_axes_;
  std::vector<int> output_time_axes_;
  std::ostream* terminal_ = nullptr;
};

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_RUNNER_H_
