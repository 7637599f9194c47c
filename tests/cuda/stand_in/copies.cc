// Pinned memory, and copies to, from and within a device.

#include <cstring>
#include <map>
#include <vector>

#include "tests/cuda/stand_in/device.h"

inline namespace cuda_stand_in {
namespace {

// By the address of their ends.
std::map<const std::byte*, std::vector<std::byte>>& PinnedBlocks() {
  static auto* const blocks =
      new std::map<const std::byte*, std::vector<std::byte>>;
  return *blocks;
}

bool IsPinned(const void* address, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  const auto found = PinnedBlocks().lower_bound(first + bytes);
  return found != PinnedBlocks().end() && found->second.data() <= first;
}

}  // namespace

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  const auto lock = Lock();
  UseCurrentGpu();
  if (BreaksCapture()) return RefuseInCapture();
  std::vector<std::byte> block(bytes);
  *memory = block.data();
  const std::byte* end = block.data() + bytes;
  PinnedBlocks().emplace(end, std::move(block));
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  const auto lock = Lock();
  UseCurrentGpu();
  if (BreaksCapture()) return RefuseInCapture();
  return std::erase_if(PinnedBlocks(),
                       [&](const auto& block) {
                         return block.second.data() == memory;
                       }) == 1
             ? cudaSuccess
             : Refuse(cudaErrorInvalidValue, "freeing what was not pinned");
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes,
                            cudaStream_t stream) {
  const auto lock = Lock();
  if (!DeviceMemory::Get().Holds(memory, bytes))
    return Refuse(cudaErrorInvalidValue, "setting what is not device memory");
  return Enqueue(stream, [=] { std::memset(memory, value, bytes); });
}

// Host memory of either kind is touched as late as possible.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  const auto lock = Lock();
  const auto fits = [&](const void* address, bool on_device) {
    return on_device ? DeviceMemory::Get().Holds(address, bytes)
                     : !DeviceMemory::Get().InRange(address);
  };
  if (!fits(to, kind != cudaMemcpyDeviceToHost) ||
      !fits(from, kind != cudaMemcpyHostToDevice)) {
    return Refuse(
        cudaErrorInvalidValue,
        "a copy's memory is not where its kind says, or is too short");
  }
  if (kind != cudaMemcpyDeviceToDevice && BreaksCapture())
    return RefuseInCapture();
  const void* host = kind == cudaMemcpyHostToDevice ? from : to;
  const bool was_pinned = IsPinned(host, bytes);
  if (kind != cudaMemcpyDeviceToDevice && !was_pinned)
    ++Counts().pageable_copies;
  return Enqueue(stream, [=] {
    if (was_pinned && !IsPinned(host, bytes))
      return Crash(cudaErrorIllegalAddress, "pinned memory was freed too soon");
    std::memcpy(to, from, bytes);
  });
}

}  // namespace cuda_stand_in
