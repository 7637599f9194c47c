#include "tests/kernels/guarded_memory.h"

#include <cstdlib>
#include <cstring>

#include "platform/win32.h"
#include "vm/memory.h"

#if RNNVM_POSIX
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace rnnvm::kernels::test {

std::shared_ptr<std::byte> GuardedMemory(size_t bytes) {
#if RNNVM_POSIX
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t usable = vm::AlignUp(bytes, page);
  void* start = mmap(nullptr, usable + page, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mprotect(start, usable, PROT_READ | PROT_WRITE) != 0) std::abort();
  const auto release = [=](std::byte*) { munmap(start, usable + page); };
#elif RNNVM_WINDOWS
  constexpr size_t kPage = 4096;
  const size_t usable = vm::AlignUp(bytes + 1, kPage);
  void* start =
      VirtualAlloc(nullptr, usable + kPage, MEM_RESERVE, PAGE_NOACCESS);
  if (VirtualAlloc(start, usable, MEM_COMMIT, PAGE_READWRITE) == nullptr)
    std::abort();
  const auto release = [=](std::byte*) { VirtualFree(start, 0, MEM_RELEASE); };
#else
  const size_t usable = vm::AlignUp(bytes + 1);
  void* start =
      std::memset(std::aligned_alloc(vm::kAlignment, usable), 0, usable);
  const auto release = [=](std::byte*) { std::free(start); };
#endif
  return {static_cast<std::byte*>(start) + usable - bytes, release};
}

}  // namespace rnnvm::kernels::test
