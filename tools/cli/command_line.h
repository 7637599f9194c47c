// The rnnvm command.

#ifndef RNNVM_TOOLS_CLI_COMMAND_LINE_H_
#define RNNVM_TOOLS_CLI_COMMAND_LINE_H_

#include <ostream>
#include <string>
#include <vector>

namespace rnnvm::cli {

// `words` lacks the command's own name. Returns the exit status: 0 for success,
// 1 for a bad model, program or input, and 2 for a bad command line.
int RunCommandLine(std::vector<std::string> words, std::ostream& out,
                   std::ostream& err);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_COMMAND_LINE_H_
