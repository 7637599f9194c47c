// Runs a program on a whole recording, which a stream takes in pieces.

#ifndef RNNVM_TOOLS_CLI_RECORDING_H_
#define RNNVM_TOOLS_CLI_RECORDING_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "tools/cli/array.h"
#include "tools/cli/commands.h"
#include "tools/cli/runner.h"

namespace rnnvm::cli {

// The common length of arranged inputs. Refuses a program or a `chunk` with
// which they cannot be cut into pieces.
absl::StatusOr<int64_t> RecordingLength(const Runner& runner,
                                        const Arrays& inputs, int64_t chunk);
// Positions `begin` to `begin + count` of the inputs that have an axis of time,
// and all of the others.
Arrays PieceOf(const Arrays& inputs, int64_t begin, int64_t count);

// Arranges the arrays, and runs them as --steps and --chunk say. If one is a
// sound, each output gets the format that a file of it would have.
absl::StatusOr<Arrays> RunRecording(Runner& runner, Arrays given,
                                    const Flags& flags, const Io& io);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_RECORDING_H_
