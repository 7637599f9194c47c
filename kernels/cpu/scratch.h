// Divides the scratch memory of a kernel while it is planned.

#ifndef RNNVM_KERNELS_CPU_SCRATCH_H_
#define RNNVM_KERNELS_CPU_SCRATCH_H_

#include <cstddef>
#include <cstdint>

#include "platform/builtins.h"
#include "platform/memory.h"

namespace rnnvm::kernels::cpu {

// An array at some offset in scratch memory.
template <typename T>
struct Area {
  T* In(std::byte* scratch) const {
    return reinterpret_cast<T*>(scratch + offset);
  }

  size_t offset = 0;
};

class ScratchLayout {
 public:
  // Each area starts a cache line, so threads that own one each share none.
  static constexpr int64_t Aligned(int64_t bytes) {
    return (bytes + 63) / 64 * 64;
  }

  // Room for `rows` times `count` elements. A total that overflows becomes one
  // that no allocation can meet.
  template <typename T>
  Area<T> Add(int64_t count, int64_t rows = 1) {
    constexpr int64_t kSize = sizeof(T);
    const Area<T> area = {bytes()};
    const bool fits = !platform::MultiplyOverflows(count, rows, count) &&
                      count >= 0 &&
                      count < (platform::kTooManyBytes - bytes_) / kSize;
    bytes_ = fits ? bytes_ + Aligned(count * kSize) : platform::kTooManyBytes;
    return area;
  }

  size_t bytes() const { return static_cast<size_t>(bytes_); }

 private:
  int64_t bytes_ = 0;
};

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_SCRATCH_H_
