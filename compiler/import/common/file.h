// Reads whole files, and checks and converts the tensors that they store.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_FILE_H_
#define RNNVM_COMPILER_IMPORT_COMMON_FILE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace rnnvm::compiler {

// The size of the largest file, archive member or stored tensor that is read.
inline constexpr int64_t kMaxFileBytes = int64_t{1} << 31;

// A file's path and contents, kept together so that a pipe is read only once.
struct File {
  std::string path;
  std::string bytes;
};

// Calls `on_signal` when a signal interrupts a blocking read, then retries
// unless that throws.
absl::StatusOr<std::string> ReadFile(
    const std::string& path, const std::function<void()>& on_signal = [] {});

// The element count; empty if a size is negative or the count exceeds `limit`.
std::optional<int64_t> CountElements(const std::vector<int64_t>& shape,
                                     int64_t limit = kMaxFileBytes);

// Doubles the `width` of each little-endian element. bfloat16 becomes f32.
enum class Narrow : uint8_t { kUnsigned, kBFloat16 };
std::string Widen(const std::string& bytes, int width, Narrow type);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_FILE_H_
