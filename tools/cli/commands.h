// The subcommands, and the flags that the command line hands to them.

#ifndef RNNVM_TOOLS_CLI_COMMANDS_H_
#define RNNVM_TOOLS_CLI_COMMANDS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/options.h"
#include "rnnvm/rnnvm.h"
#include "tools/cli/input_files.h"
#include "tools/cli/output_file.h"

namespace rnnvm::cli {

using Sizes = std::map<std::string, int64_t>;  // Dynamic ones, by name.

// Each subcommand reads the flags that it declares.
struct Flags {
  std::string program;              // A .rvm file or a model.
  std::vector<std::string> arrays;  // [NAME=]IN.npy
  std::string output;               // From -o, --trace or --graphviz.
  std::string depfile;
  compiler::Options compile;
  rnnvm_options run = RNNVM_OPTIONS_INIT;
  bool steps = false;
  int64_t chunk = 0;  // The length of each piece; 0 for no --chunk.
  bool json = false;

  double seconds = 1;
  int64_t runs = 0;  // 0 means as many as fit in `seconds`.
  bool profile = false;
  Sizes sizes;

  std::string expect;
  std::string against;
  std::optional<double> rtol;
  std::optional<double> atol;
  bool layers = false;

  bool disassemble = false;
};

// What a subcommand reads and writes.
struct Io {
  InputFiles& input_files;
  const OutputFile& output_file;
  std::ostream& out;  // For what it prints.
  std::ostream& err;
  std::ostream* terminal = nullptr;  // `err`, if it is a terminal.
};

absl::Status Compile(const Flags& flags, const Io& io);
absl::Status Run(const Flags& flags, const Io& io);
absl::Status Bench(const Flags& flags, const Io& io);
absl::Status Check(const Flags& flags, const Io& io);
absl::Status Inspect(const Flags& flags, const Io& io);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_COMMANDS_H_
