// The subcommands, and the flags that the command line hands to them.

#ifndef RNNVM_TOOLS_CLI_COMMANDS_H_
#define RNNVM_TOOLS_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/options.h"
#include "rnnvm/rnnvm.h"

namespace rnnvm::cli {

// Each subcommand reads the flags that it declares.
struct Flags {
  std::string program;              // A .rvm file or a model.
  std::vector<std::string> arrays;  // [NAME=]IN.npy
  std::string output;
  compiler::Options compile;
  rnnvm_options run = RNNVM_OPTIONS_INIT;
  bool steps = false;
  bool json = false;

  double seconds = 1;
  int64_t runs = 0;  // 0 means as many as fit in `seconds`.
  bool profile = false;
  std::string trace;

  std::string expect;
  std::string against;
  std::optional<double> rtol;
  std::optional<double> atol;

  bool disassemble = false;
  std::string graphviz;
};

struct Console {
  std::ostream& out;
  std::ostream& err;
  bool err_is_terminal = false;
};

absl::Status Compile(const Flags& flags, const Console& console);
absl::Status Run(const Flags& flags, const Console& console);
absl::Status Bench(const Flags& flags, const Console& console);
absl::Status Check(const Flags& flags, const Console& console);
absl::Status Inspect(const Flags& flags, const Console& console);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_COMMANDS_H_
