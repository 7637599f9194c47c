#include "platform/memory.h"

#if RNNVM_POSIX
#include <sys/mman.h>
#include <sys/resource.h>
#endif

#include <initializer_list>

namespace rnnvm::platform {

void AdviseHugePages([[maybe_unused]] void* start,
                     [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

bool AddressSpaceIsLimited() {
#if RNNVM_POSIX
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit = {};
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
      return true;
  }
#endif
  return false;
}

}  // namespace rnnvm::platform
