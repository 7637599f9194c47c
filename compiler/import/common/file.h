// Reading whole files.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_FILE_H_
#define RNNVM_COMPILER_IMPORT_COMMON_FILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace rnnvm::compiler {

// The size of the largest file, archive member or stored tensor that is read.
inline constexpr int64_t kMaxFileBytes = int64_t{1} << 31;

absl::StatusOr<std::string> ReadFile(const std::string& path);

// The number of elements, unless a size is negative or it is above `limit`.
std::optional<int64_t> CountElements(const std::vector<int64_t>& shape,
                                     int64_t limit = kMaxFileBytes);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_FILE_H_
