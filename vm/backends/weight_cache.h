// Weights in the layouts that kernels want, packed once for all contexts.

#ifndef RNNVM_VM_BACKENDS_WEIGHT_CACHE_H_
#define RNNVM_VM_BACKENDS_WEIGHT_CACHE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "platform/threads.h"
#include "vm/memory.h"

namespace rnnvm::vm {

// The address, the strides and the packed layout of some weights, in any
// encoding that gives different contents different keys.
using WeightKey = std::array<int64_t, 24>;

// Belongs to a program. Any thread may use it.
class WeightCache {
 public:
  // The aligned bytes stored under `key`. If there are none yet, `fill` writes
  // them over zeros. Null if there is no memory.
  const std::byte* FindOrAdd(const WeightKey& key, size_t bytes,
                             const std::function<void(std::byte*)>& fill);

  // The copy of the program's file on `device`, from `make` if there is none
  // yet. Null if that fails.
  std::byte* FindOrAddOnDevice(
      int device, const std::function<std::shared_ptr<std::byte>()>& make);

  // The size of all entries.
  size_t bytes() const;

 private:
  std::byte* Allocate(size_t bytes);

  mutable platform::Mutex mutex_;
  std::map<WeightKey, const std::byte*> entries_;
  std::map<int, std::shared_ptr<std::byte>> on_devices_;
  std::vector<Block> blocks_;
  std::span<std::byte> spare_;  // The rest of the last huge page.
  size_t bytes_ = 0;
};

// A context's private index of the cache, so that looking up weights that it
// has used before neither locks nor allocates.
class WeightMemo {
 public:
  explicit WeightMemo(WeightCache& cache) : cache_(cache) {}

  const std::byte* Find(const WeightKey& key) const {
    const auto it = seen_.find(key);
    return it != seen_.end() ? it->second : nullptr;
  }

  template <typename Fill>
  const std::byte* Add(const WeightKey& key, size_t bytes, const Fill& fill) {
    const std::byte* packed = cache_.FindOrAdd(key, bytes, fill);
    if (packed == nullptr) return nullptr;
    seen_.emplace(key, packed);
    bytes_ += bytes;
    return packed;
  }

  // The size of all that this context has added.
  size_t bytes() const { return bytes_; }

 private:
  WeightCache& cache_;
  std::map<WeightKey, const std::byte*> seen_;
  size_t bytes_ = 0;
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_BACKENDS_WEIGHT_CACHE_H_
