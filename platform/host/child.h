// Runs code that may crash or spin in a process of its own.

#ifndef RNNVM_PLATFORM_HOST_CHILD_H_
#define RNNVM_PLATFORM_HOST_CHILD_H_

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <system_error>

namespace rnnvm::platform {

struct ChildLimits {
  int64_t more_bytes;  // Of address space, on Linux.
  int64_t seconds;     // Of CPU time.
};

// Fills `size` bytes. False if the child has ended first.
using ReadFromChild = std::function<bool(void* into, size_t size)>;

// Calls `send` in a forked child, and `receive` here with what that writes.
// Fails if the child cannot be started, as on a system without fork().
std::error_code RunInChild(
    const ChildLimits& limits, const std::function<void(std::FILE*)>& send,
    const std::function<void(const ReadFromChild&)>& receive);

}  // namespace rnnvm::platform

#endif  // RNNVM_PLATFORM_HOST_CHILD_H_
