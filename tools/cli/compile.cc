#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_replace.h"
#include "compiler/import/common/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/runner.h"

namespace rnnvm::cli {
namespace {

std::string MakeRule(const std::string& target, const InputFiles& inputs) {
  const auto escaped = [](const std::string& path) {
    return absl::StrReplaceAll(path, {{" ", "\\ "}, {"#", "\\#"}, {"$", "$$"}});
  };
  std::string rule = escaped(target) + ":";
  for (const std::string& path : inputs.paths()) rule += " " + escaped(path);
  return rule + "\n";
}

}  // namespace

absl::Status Compile(const Flags& flags, const Io& io) {
  RNNVM_ASSIGN_OR_RETURN(compiler::File model,
                         io.input_files.Read(flags.program));
  RNNVM_RETURN_IF_ERROR(io.output_file.CheckIsNoInput());
  RNNVM_ASSIGN_OR_RETURN(const std::string program,
                         CompileModel(std::move(model), flags.compile, io));
  // First, so that a program never lacks the rule that says when it is stale.
  const OutputFile depfile(flags.depfile, io.input_files, io.out);
  if (depfile.is_wanted())
    RNNVM_RETURN_IF_ERROR(
        depfile.Write(MakeRule(flags.output, io.input_files)));
  return io.output_file.Write(program);
}

}  // namespace rnnvm::cli
