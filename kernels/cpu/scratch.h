// Divides the scratch memory of a kernel while it is planned.

#ifndef RNNVM_KERNELS_CPU_SCRATCH_H_
#define RNNVM_KERNELS_CPU_SCRATCH_H_

#include <cstddef>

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
  static constexpr size_t Aligned(size_t bytes) {
    return (bytes + 63) / 64 * 64;
  }

  // Room for `rows` times `count` elements. A total that overflows becomes one
  // that no allocation can meet.
  template <typename T>
  Area<T> Add(size_t count, size_t rows = 1) {
    constexpr size_t kTooMuch = size_t{1} << 60;
    const Area<T> area = {bytes_};
    size_t bytes = 0;
    const bool fits = !__builtin_mul_overflow(count, rows, &bytes) &&
                      bytes < (kTooMuch - bytes_) / sizeof(T);
    bytes_ = fits ? bytes_ + Aligned(bytes * sizeof(T)) : kTooMuch;
    return area;
  }

  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_SCRATCH_H_
