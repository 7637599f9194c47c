// The version and the checksum of a .rvm file.

#ifndef RNNVM_SCHEMA_FORMAT_H_
#define RNNVM_SCHEMA_FORMAT_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace rnnvm::schema {

// The compiler writes the first. Files of the second and earlier are frozen in
// tests/compatibility, so what they use can never change.
inline constexpr uint32_t kFormatVersion = 2;
inline constexpr uint32_t kReleasedFormatVersion = 2;

// The longest name or message in a file.
inline constexpr size_t kMaxTextBytes = 4096;

// What a checkout holds in place of a large file that was not fetched.
inline constexpr std::string_view kLfsPointerStart = "version https://git-lfs";

uint64_t Checksum(std::span<const std::byte> bytes);

// Where the checksum lies in a file whose structure is sound; 0 if it has none.
size_t ChecksumOffset(std::span<const std::byte> file);

// The checksum of a file, with the eight bytes at `offset` counted as zero.
uint64_t FileChecksum(std::span<const std::byte> file, size_t offset);

// Stores a file's checksum in it.
void Seal(std::span<std::byte> file);

}  // namespace rnnvm::schema

#endif  // RNNVM_SCHEMA_FORMAT_H_
