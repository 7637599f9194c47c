#include "kernels/cpu/blas_loader.h"

#include <sys/resource.h>

#include <atomic>
#include <mutex>
#include <string>

#include "kernels/cpu/fork.h"
#include "kernels/cpu/plugin.h"

namespace rnnvm::kernels::cpu {
namespace {

constexpr const char* kLibrary = RNNVM_BLAS_LIBRARY;  // Empty without it.

ForkSafeMutex loading;
std::atomic<blas::GemmFunction> loaded = nullptr;

blas::GemmFunction Load(std::string& problem) {
  if (!BuiltWithBlas()) {
    problem = "this build was configured with RNNVM_WITH_OPENBLAS=OFF";
    return nullptr;
  }
  void* start = FindInPlugin(kLibrary, blas::kStartSymbol, problem);
  if (start == nullptr) return nullptr;
  if (!reinterpret_cast<blas::StartFunction>(start)()) {
    problem = "there is no memory or address space for its buffer of 128 MiB";
    return nullptr;
  }
  return reinterpret_cast<blas::GemmFunction>(
      FindInPlugin(kLibrary, blas::kGemmSymbol, problem));
}

}  // namespace

bool BuiltWithBlas() { return kLibrary[0] != '\0'; }

bool AddressSpaceIsLimited() {
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit = {};
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
      return true;
  }
  return false;
}

blas::GemmFunction LoadBlas(std::string& problem) {
  if (loaded != nullptr) return loaded;
  const std::lock_guard lock(loading);
  if (loaded == nullptr) loaded = Load(problem);
  return loaded;
}

}  // namespace rnnvm::kernels::cpu
