// The limits of the address space, and huge pages.

#ifndef RNNVM_PLATFORM_MEMORY_H_
#define RNNVM_PLATFORM_MEMORY_H_

#include <cstddef>
#include <cstdint>

#include "platform/target.h"

namespace rnnvm::platform {

// No block of memory is this large. Sizes are worked out in 64 bits and checked
// against it, so that a sum of three still fits a size_t.
inline constexpr int64_t kTooManyBytes = int64_t{1}
                                         << (sizeof(size_t) < 8 ? 30 : 48);

// 0 where a process cannot ask for them, or lacks the address space to spare.
#if RNNVM_POSIX && defined(__linux__)
inline constexpr size_t kHugePageBytes = sizeof(size_t) < 8 ? 0 : 2 << 20;
#else
inline constexpr size_t kHugePageBytes = 0;
#endif

// Only advice: the system may not follow it.
void AdviseHugePages(void* start, size_t bytes);

// Whether `ulimit -v` or `-d` is in force.
bool AddressSpaceIsLimited();

}  // namespace rnnvm::platform

#endif  // RNNVM_PLATFORM_MEMORY_H_
