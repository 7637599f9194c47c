// The rnnvm command.

#ifndef RNNVM_TOOLS_CLI_COMMAND_LINE_H_
#define RNNVM_TOOLS_CLI_COMMAND_LINE_H_

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "rnnvm/rnnvm.h"

namespace rnnvm::compiler {
struct Options;
}  // namespace rnnvm::compiler

namespace rnnvm::cli {

// Sets the device from a name such as "cpu" or "cuda:1". False if it is none.
bool ParseDevice(std::string_view name, rnnvm_options& options);

// `words` lacks the command's own name. Returns the exit status: 0 for success,
// 1 for a bad model, program or input, and 2 for a bad command line.
int RunCommandLine(std::vector<std::string> words, std::ostream& out,
                   std::ostream& err);

// Adds one argument of --weights. False if it is not [PATTERN=]TYPE.
bool ParseWeights(std::string_view word, compiler::Options& options);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_COMMAND_LINE_H_
