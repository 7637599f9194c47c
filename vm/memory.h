// Memory that a context keeps between runs.

#ifndef RNNVM_VM_MEMORY_H_
#define RNNVM_VM_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include "platform/memory.h"

namespace rnnvm::vm {

inline constexpr size_t kAlignment = 64;

constexpr size_t AlignUp(size_t bytes, size_t alignment = kAlignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

// A source of memory that the host cannot read or write.
class Allocator {
 public:
  virtual ~Allocator() = default;

  // Zeroed and aligned. Null if there is no room.
  virtual std::byte* Allocate(size_t bytes) = 0;
  virtual void Free(void* memory) = 0;
  virtual void Copy(void* to, const void* from, size_t bytes) = 0;
};

// Zero-initialised, aligned bytes.
class Block {
 public:
  // Makes room for `bytes`, and keeps the first `keep` of them. Returns false,
  // with nothing changed, if there is no memory. A block is always given the
  // same `allocator`, which outlives it; null is the heap.
  bool Ensure(size_t bytes, size_t keep = 0, Allocator* allocator = nullptr);

  // Has the system map each page of a heap block now, and not at its first use.
  void Touch();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  void Swap(Block& other) {
    memory_.swap(other.memory_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

 private:
  struct Free {
    void operator()(void* memory) const;
    Allocator* allocator;
  };
  std::unique_ptr<void, Free> memory_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

// Holds the plans of bound instructions. Addresses last until Clear(), which
// keeps the memory for the next bind.
class PlanMemory {
 public:
  // Null if there is no memory, or if it would have to grow while frozen.
  void* Allocate(size_t bytes, size_t alignment);

  template <typename T>
  T* New(uint64_t count = 1) {
    static_assert(std::is_trivially_destructible_v<T>);
    const size_t bytes = count < platform::kTooManyBytes / sizeof(T)
                             ? static_cast<size_t>(count) * sizeof(T)
                             : static_cast<size_t>(platform::kTooManyBytes);
    T* items = static_cast<T*>(Allocate(bytes, alignof(T)));
    if (items != nullptr) std::uninitialized_value_construct_n(items, count);
    return items;
  }

  // Starts again, and may then grow by `headroom` bytes.
  void Clear(size_t headroom = SIZE_MAX) {
    block_ = used_ = total_ = 0;
    Resume(headroom);
  }
  // The same, but after what it holds.
  void Resume(size_t headroom) {
    refused_ = 0;
    has_run_out_ = false;
    headroom_ = headroom;
  }
  size_t used() const { return total_; }
  bool has_run_out() const { return has_run_out_; }
  // The size of a block that did not fit the headroom, or 0.
  size_t refused() const { return refused_; }

  bool Extend(size_t bytes, size_t headroom = SIZE_MAX);
  // It never allocates again.
  void Freeze();

  size_t capacity() const;

 private:
  bool AddBlock(size_t bytes);

  std::vector<Block> blocks_;
  size_t block_ = 0;
  size_t used_ = 0;  // Of that block.
  size_t total_ = 0;
  bool has_run_out_ = false;
  size_t headroom_ = SIZE_MAX;
  size_t refused_ = 0;
  bool frozen_ = false;
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_MEMORY_H_
