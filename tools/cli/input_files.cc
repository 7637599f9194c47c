#include "tools/cli/input_files.h"

#include <filesystem>
#include <system_error>
#include <utility>

#include "compiler/import/common/status_macros.h"

namespace rnnvm::cli {

absl::StatusOr<compiler::File> InputFiles::Read(const std::string& path) {
  const std::string source = path == "-" ? "/dev/stdin" : path;
  if (piped_.contains(source)) return compiler::File{source, piped_[source]};
  RNNVM_ASSIGN_OR_RETURN(std::string bytes, compiler::ReadFile(source));
  if (std::error_code error; std::filesystem::is_regular_file(source, error)) {
    Add(source);
  } else {
    piped_[source] = bytes;
  }
  return compiler::File{source, std::move(bytes)};
}

std::optional<std::string> InputFiles::Find(const std::string& path) const {
  for (const std::string& read : paths_) {
    std::error_code error;
    if (std::filesystem::equivalent(read, path, error)) return read;
  }
  return std::nullopt;
}

}  // namespace rnnvm::cli
