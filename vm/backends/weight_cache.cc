#include "vm/backends/weight_cache.h"

#include <memory>
#include <mutex>
#include <utility>

#include "platform/memory.h"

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

std::byte* WeightCache::FindOrAddOnDevice(
    int device, const std::function<std::shared_ptr<std::byte>()>& make) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<std::byte>& copy = on_devices_[device];
  if (copy == nullptr) copy = make();
  return copy.get();
}

size_t WeightCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

// Large entries are laid end to end on huge pages. Small pages map to arbitrary
// cache sets, so weights that would just fit the cache would evict each other.
std::byte* WeightCache::Allocate(size_t bytes) {
  constexpr size_t kHugePage = platform::kHugePageBytes;
  constexpr size_t kLarge = size_t{256} << 10;
  bytes = AlignUp(bytes);
  if (spare_.empty() || bytes > spare_.size()) {
    const bool large = kHugePage != 0 && bytes >= kLarge;
    const size_t size = large ? AlignUp(bytes, kHugePage) : bytes;
    Block block;
    if (!block.Ensure(large ? size + kHugePage : size)) return nullptr;
    void* start = block.data();
    size_t room = block.size();
    blocks_.push_back(std::move(block));
    if (!large) return static_cast<std::byte*>(start);
    std::align(kHugePage, size, start, room);
    platform::AdviseHugePages(start, size);
    spare_ = {static_cast<std::byte*>(start), size};
  }
  return std::exchange(spare_, spare_.subspan(bytes)).data();
}

}  // namespace rnnvm::vm
