#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "tests/cuda/stand_in/device.h"

inline namespace cuda_stand_in {
namespace {

constexpr size_t kAddressSpace = size_t{16} << 30;
constexpr size_t kAlignment = 256;
constexpr size_t kGuardBytes = 256;
constexpr size_t kPage = size_t{64} << 10;
// As a float this is NaN, and as an index it is out of range.
constexpr int kUnwritten = 0xFF;

size_t RoundUp(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

size_t Capacity() {
  const char* setting = std::getenv("RNNVM_STAND_IN_MEMORY");
  return setting != nullptr ? std::strtoull(setting, nullptr, 10)
                            : kAddressSpace / 4;
}

[[gnu::no_sanitize_address]] bool IsUnwritten(const std::byte* guard) {
  for (size_t i = 0; i < kGuardBytes; ++i) {
    if (guard[i] != std::byte{kUnwritten}) return false;
  }
  return true;
}

}  // namespace

DeviceMemory::DeviceMemory()
    : base_(static_cast<std::byte*>(
          mmap(nullptr, kAddressSpace, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {}

DeviceMemory& DeviceMemory::Get() {
  static auto* const memory = new DeviceMemory;
  return *memory;
}

void* DeviceMemory::Allocate(size_t bytes) {
  if (base_ == MAP_FAILED || bytes > Capacity() ||
      allocated_ + bytes > Capacity())
    return nullptr;
  const size_t room = RoundUp(bytes, kAlignment) + 2 * kGuardBytes;
  size_t offset = 0;
  for (const auto& [start, size] : allocations_) {
    if (base_ + offset + room <= start - kGuardBytes) break;
    offset = start - base_ + RoundUp(size, kAlignment) + kGuardBytes;
  }
  if (offset + room > kAddressSpace) return nullptr;
  mapped_ = std::max(mapped_, RoundUp(offset + room, kPage));
  std::byte* memory = base_ + offset + kGuardBytes;
  Open();
  ASAN_UNPOISON_MEMORY_REGION(base_ + offset, room);
  // The middle of a large block is left untouched, and so costs nothing.
  constexpr size_t kMostFilled = size_t{128} << 10;
  std::memset(base_ + offset, kUnwritten, std::min(room, kMostFilled));
  std::memset(memory + bytes, kUnwritten, kGuardBytes);
  ASAN_POISON_MEMORY_REGION(memory - kGuardBytes, kGuardBytes);
  ASAN_POISON_MEMORY_REGION(memory + bytes, kGuardBytes);
  allocations_.emplace(memory, bytes);
  allocated_ += bytes;
  Close();
  return memory;
}

bool DeviceMemory::Free(void* memory) {
  const auto found = allocations_.find(static_cast<std::byte*>(memory));
  if (found == allocations_.end()) return false;
  ASAN_POISON_MEMORY_REGION(memory, found->second);
  allocated_ -= found->second;
  allocations_.erase(found);
  return true;
}

bool DeviceMemory::InRange(const void* address) const {
  return reinterpret_cast<uintptr_t>(address) -
             reinterpret_cast<uintptr_t>(base_) <
         kAddressSpace;
}

bool DeviceMemory::Holds(const void* address, size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(address);
  auto next = allocations_.upper_bound(first);
  if (next == allocations_.begin()) return false;
  const auto& [start, size] = *--next;
  return InRange(address) && static_cast<size_t>(first - start) + bytes <= size;
}

bool DeviceMemory::GuardsAreIntact() const {
  return std::ranges::all_of(allocations_, [](const auto& allocation) {
    return IsUnwritten(allocation.first - kGuardBytes) &&
           IsUnwritten(allocation.first + allocation.second);
  });
}

void DeviceMemory::Open() {
  if (opened_++ == 0) mprotect(base_, mapped_, PROT_READ | PROT_WRITE);
}

void DeviceMemory::Close() {
  if (--opened_ > 0) return;
  if (!GuardsAreIntact())
    Crash(cudaErrorIllegalAddress, "a write next to an allocation");
  mprotect(base_, mapped_, PROT_NONE);
}

}  // namespace cuda_stand_in
