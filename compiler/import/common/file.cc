#include "compiler/import/common/file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler {

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    return Invalid("'", path, "' is a folder. Name a file in it.");
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) {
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
  while (file.read(block.data(), block.size()) || file.gcount() > 0) {
    if (bytes.size() + file.gcount() > kMaxFileBytes) return too_large;
    bytes.append(block.data(), file.gcount());
  }
  if (file.bad()) return Invalid("reading '", path, "' failed part of the way");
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

}  // namespace rnnvm::compiler
