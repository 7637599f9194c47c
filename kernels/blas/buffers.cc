// Replaces OpenBLAS's allocator of packing buffers, which retries for ever when
// the system has no memory. Each GEMM that is running holds one buffer.

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <thread>

namespace {

// What OpenBLAS's own allocator takes on x86-64. Most of it is never touched.
constexpr size_t kBufferBytes = (size_t{128} << 20) + 4096;

struct Buffer {
  // The process that is using it, or 0. A forked child lacks the thread that
  // would release it, so one that another process holds is free.
  std::atomic<pid_t> holder = 0;
  std::atomic<void*> memory = nullptr;
};

std::array<Buffer, 1024> buffers;

bool Map(Buffer& buffer) {
  if (buffer.memory != nullptr) return true;
  void* memory = mmap(nullptr, kBufferBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return false;
  buffer.memory = memory;
  return true;
}

// Null if all buffers are held and there is no memory for another.
void* TryToHold() {
  const pid_t self = getpid();
  for (Buffer& buffer : buffers) {
    if (buffer.holder.exchange(self) == self) continue;
    if (Map(buffer)) return buffer.memory;
    buffer.holder = 0;
    break;
  }
  return nullptr;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the linker dictates these names.
extern "C" {

[[gnu::visibility("default")]] bool rnnvm_blas_start_v1() {
  return Map(buffers[0]);
}

// The wait ends, because the first buffer exists and its holder finishes.
void* __wrap_blas_memory_alloc(int /*position*/) {
  for (;;) {
    if (void* memory = TryToHold()) return memory;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void __wrap_blas_memory_free(void* memory) {
  for (Buffer& buffer : buffers) {
    if (buffer.memory != memory) continue;
    buffer.holder = 0;
    return;
  }
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
