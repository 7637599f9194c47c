#include "vm/memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace rnnvm::vm {

void Block::Free::operator()(void* memory) const {
  allocator != nullptr ? allocator->Free(memory) : std::free(memory);
}

bool Block::Ensure(size_t bytes, size_t keep, Allocator* allocator) {
  if (data_ != nullptr && bytes <= size_) return true;
  if (bytes >= platform::kTooManyBytes) return false;
  // calloc, because it gets large blocks from the system already zeroed.
  std::unique_ptr<void, Free> memory(allocator != nullptr
                                         ? allocator->Allocate(bytes)
                                         : std::calloc(bytes + kAlignment, 1),
                                     Free{allocator});
  if (memory == nullptr) return false;
  void* start = memory.get();
  keep = std::min(keep, size_);
  if (allocator != nullptr) {
    allocator->Copy(start, data_, keep);
  } else {
    size_t room = bytes + kAlignment;
    std::align(kAlignment, bytes, start, room);
    if (keep != 0) std::memcpy(start, data_, keep);
  }
  memory_ = std::move(memory);
  data_ = static_cast<std::byte*>(start);
  size_ = bytes;
  return true;
}

void Block::Touch() {
  constexpr size_t kSmallestPage = 4096;
  volatile std::byte* bytes = data_;
  for (size_t at = 0; at < size_; at += kSmallestPage) {
    const std::byte kept = bytes[at];
    bytes[at] = kept;
  }
}

void* PlanMemory::Allocate(size_t bytes, size_t alignment) {
  for (;; ++block_, used_ = 0) {
    if (block_ == blocks_.size() && (frozen_ || !AddBlock(bytes))) {
      has_run_out_ = true;
      return nullptr;
    }
    const size_t start = AlignUp(used_, alignment);
    if (start + bytes <= blocks_[block_].size()) {
      total_ += start + bytes - used_;
      used_ = start + bytes;
      return blocks_[block_].data() + start;
    }
  }
}

bool PlanMemory::Extend(size_t bytes, size_t headroom) {
  headroom_ = headroom;
  return AddBlock(bytes);
}

void PlanMemory::Freeze() {
  frozen_ = true;
  for (Block& block : blocks_) block.Touch();
}

size_t PlanMemory::capacity() const {
  size_t total = 0;
  for (const Block& block : blocks_) total += block.size();
  return total;
}

bool PlanMemory::AddBlock(size_t bytes) {
  constexpr size_t kSmallest = 4096;
  bytes = std::max({bytes, kSmallest, capacity() / 2});
  if (bytes > headroom_) {
    refused_ = bytes;
    return false;
  }
  Block block;
  if (!block.Ensure(bytes)) return false;
  headroom_ -= bytes;
  blocks_.push_back(std::move(block));
  return true;
}

}  // namespace rnnvm::vm
