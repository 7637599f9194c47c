#include "compiler/import/onnx/model.h"

#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/status_macros.h"
#include "schema/format.h"

namespace rnnvm::compiler::onnx {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// DVC, git-annex and download caches leave links side by side that lead into
// one store. The store lies apart from the links: a folder that holds them too,
// such as a home folder, has files that are not the model's.
bool AreInOneStore(const fs::path& model, const fs::path& data,
                   const fs::path& links) {
  fs::path store = model.parent_path();
  while (store.has_relative_path() && !IsWithin(data, store))
    store = store.parent_path();
  return IsWithin(data, store) && !IsWithin(links, store);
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
  const fs::path model = fs::canonical(model_path, error);
  const bool is_named_within =
      IsWithin((folder / location).lexically_normal(), folder);
  if (!IsWithin(file, folder) && !IsWithin(file, model.parent_path()) &&
      !(is_named_within && AreInOneStore(model, file, folder))) {
    return Invalid(title,
                   " is outside the model's folder, which is not allowed. Save "
                   "the model with its data beside it, or copy the data there "
                   "in place of a link.");
  }
  if (!fs::is_regular_file(file, error))
    return Invalid(title, " is missing. Put it beside the model.");
  // A pointer is long enough to pass for a small tensor.
  std::string start(schema::kLfsPointerStart.size(), '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  if (start == schema::kLfsPointerStart)
    return Invalid(title,
                   " is a Git LFS pointer. Fetch it with 'git lfs pull'.");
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
