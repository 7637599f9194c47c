#include "compiler/import/common/file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <system_error>

#include "compiler/import/common/saved_model.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler {

absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     const std::function<void()>& on_signal) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    if (std::filesystem::exists(path + "/saved_model.pb", error))
      return Invalid("'", path, "': ", kSavedModelRefusal);
    return Invalid("'", path, "' is a folder. Name a file in it.");
  }
  const auto close = [](std::FILE* open) { std::fclose(open); };
  std::unique_ptr<std::FILE, decltype(close)> file;
  while (file == nullptr) {
    file.reset(std::fopen(path.c_str(), "rb"));
    if (file != nullptr || errno != EINTR) break;
    on_signal();
  }
  if (file == nullptr) {
    return Invalid("cannot read '", path, "': ", std::strerror(errno),
                   ". Check the path.");
  }
  const absl::Status too_large = Invalid(
      "'", path, "' is larger than the limit of 2 GiB. Use a smaller file.");
  // A pipe has no size, and is measured as it arrives.
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (!error && size > kMaxFileBytes) return too_large;
  std::string bytes;
  if (!error) bytes.reserve(size);
  std::array<char, 1 << 16> block;
  while (std::feof(file.get()) == 0) {
    const size_t count = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) {
      if (errno != EINTR)
        return Invalid("reading '", path, "' failed: ", std::strerror(errno));
      std::clearerr(file.get());
      on_signal();
    }
    if (bytes.size() + count > kMaxFileBytes) return too_large;
    bytes.append(block.data(), count);
  }
  return bytes;
}

std::optional<int64_t> CountElements(const std::vector<int64_t>& shape,
                                     int64_t limit) {
  int64_t nonzero = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0 || size > limit / nonzero) return std::nullopt;
    empty |= size == 0;
    nonzero *= std::max<int64_t>(size, 1);
  }
  return empty ? 0 : nonzero;
}

std::string Widen(const std::string& bytes, int width, Narrow type) {
  std::string wide(2 * bytes.size(), '\0');
  for (size_t at = 0; at < bytes.size(); at += width) {
    char* const element = &wide[2 * at];
    bytes.copy(element + (type == Narrow::kBFloat16 ? width : 0), width, at);
  }
  return wide;
}

}  // namespace rnnvm::compiler
