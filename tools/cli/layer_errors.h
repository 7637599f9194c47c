// check --layers: compares what each layer writes in two programs.

#ifndef RNNVM_TOOLS_CLI_LAYER_ERRORS_H_
#define RNNVM_TOOLS_CLI_LAYER_ERRORS_H_

#include "absl/status/status.h"
#include "tools/cli/commands.h"
#include "tools/cli/runner.h"

namespace rnnvm::cli {

// Runs both from their initial state, and prints a row for each layer.
absl::Status ReportLayerErrors(Runner& runner, Runner& reference,
                               const Arrays& inputs, const Flags& flags,
                               const Io& io);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_LAYER_ERRORS_H_
