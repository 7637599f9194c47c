#include "tools/cli/output_file.h"

#include <utility>

#include "compiler/import/common/status_macros.h"
#include "platform/host/output.h"
#include "tools/cli/write_file.h"

namespace rnnvm::cli {

OutputFile::OutputFile(std::string path, const InputFiles& inputs,
                       std::ostream& standard_output)
    : path_(std::move(path)),
      inputs_(inputs),
      standard_output_(standard_output),
      is_standard_output_(path_ == "-" || platform::IsStandardOutput(path_)) {}

absl::Status OutputFile::CheckIsNoInput() const {
  const auto input = inputs_.Find(path_ == "-" ? kStandardOutputPath : path_);
  if (!input) return absl::OkStatus();
  return Invalid("cannot write '", path_, "': it is the file '", *input,
                 "', which this command reads. Choose another path.");
}

absl::Status OutputFile::Write(std::string_view bytes) const {
  RNNVM_RETURN_IF_ERROR(CheckIsNoInput());
  if (path_ != "-") return WriteFile(path_, bytes);
  if (standard_output_ << bytes << std::flush) return absl::OkStatus();
  return Invalid("cannot write to standard output. Name a file instead.");
}

}  // namespace rnnvm::cli
