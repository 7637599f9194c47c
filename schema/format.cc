#include "schema/format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

#include "schema/program_generated.h"
#include "schema/types.h"

namespace rnnvm::schema {

#define X(name, prefix)                               \
  static_assert(static_cast<int>(Storage::k##name) == \
                static_cast<int>(fb::Storage::name));
RNNVM_STORAGES(X)
#undef X

uint64_t Checksum(std::span<const std::byte> bytes) {
  return XXH64(bytes.data(), bytes.size(), 0);
}

size_t ChecksumOffset(std::span<const std::byte> file) {
  const auto* root = flatbuffers::GetRoot<flatbuffers::Table>(file.data());
  const uint8_t* field = root->GetAddressOf(fb::Program::VT_CHECKSUM);
  if (field == nullptr) return 0;
  return reinterpret_cast<const std::byte*>(field) - file.data();
}

uint64_t FileChecksum(std::span<const std::byte> file, size_t offset) {
  constexpr uint64_t kZero = 0;
  const std::span<const std::byte> rest = file.subspan(offset + sizeof kZero);
  XXH64_state_t state;
  XXH64_reset(&state, 0);
  XXH64_update(&state, file.data(), offset);
  XXH64_update(&state, &kZero, sizeof kZero);
  XXH64_update(&state, rest.data(), rest.size());
  return XXH64_digest(&state);
}

void Seal(std::span<std::byte> file) {
  const size_t offset = ChecksumOffset(file);
  if (offset == 0) return;
  const uint64_t checksum = FileChecksum(file, offset);
  std::memcpy(file.data() + offset, &checksum, sizeof checksum);
}

}  // namespace rnnvm::schema
