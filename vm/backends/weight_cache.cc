#include "vm/backends/weight_cache.h"

#include <utility>

namespace rnnvm::vm {

const std::byte* WeightCache::FindOrAdd(
    const WeightKey& key, size_t bytes,
    const std::function<void(std::byte*)>& fill) {
  const std::lock_guard lock(mutex_);
  if (const auto it = entries_.find(key); it != entries_.end())
    return it->second;
  std::byte* packed = Allocate(bytes);
  if (packed == nullptr) return nullptr;
  fill(packed);
  entries_.emplace(key, packed);
  bytes_ += bytes;
  return packed;
}

size_t WeightCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

std::byte* WeightCache::Allocate(size_t bytes) {
  Block block;
  if (!block.Ensure(bytes)) return nullptr;
  return blocks_.emplace_back(std::move(block)).data();
}

}  // namespace rnnvm::vm
