#include "compiler/import/onnx/model.h"

#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler::onnx {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

absl::StatusOr<File> ReadExternalData(
    const std::string& model_path, std::map<std::string, std::string> entries,
    int64_t size) {
  const std::string& location = entries["location"];
  const std::string title =
      absl::StrCat("the external data file '", location, "'");
  std::error_code error;
  const fs::path folder =
      fs::canonical(fs::absolute(model_path, error).parent_path(), error);
  if (!fs::is_regular_file(model_path, error) || folder == "/dev") {
    return Invalid(title,
                   " cannot be found, because the model comes from a stream. "
                   "Give the path of the model's file.");
  }
  const fs::path file = fs::weakly_canonical(folder / location, error);
  // In a download cache, both files are symlinks into one other folder.
  const fs::path real_folder = fs::canonical(model_path, error).parent_path();
  if (!IsWithin(file, folder) && !IsWithin(file, real_folder)) {
    return Invalid(title,
                   " is outside the model's folder, which is not allowed. Save "
                   "the model with its data beside it.");
  }
  if (!fs::is_regular_file(file, error))
    return Invalid(title, " is missing. Put it beside the model.");
  int64_t offset = 0;
  int64_t length = size;
  if ((entries.contains("offset") &&
       !absl::SimpleAtoi(entries["offset"], &offset)) ||
      (entries.contains("length") &&
       !absl::SimpleAtoi(entries["length"], &length)) ||
      offset < 0 || length != size) {
    return Invalid("its offset or length in ", title,
                   " does not fit its shape");
  }
  const int64_t available = fs::file_size(file, error);
  if (error || size > available - offset)
    return Invalid(title, " is truncated. Download or export it again.");
  std::string bytes(size, '\0');
  std::ifstream stream(file, std::ios::binary);
  if (!stream.seekg(offset).read(bytes.data(), size))
    return Invalid(title, " cannot be read");
  return File{file.string(), std::move(bytes)};
}

}  // namespace rnnvm::compiler::onnx
