#include "kernels/cpu/blas_loader.h"

#include <atomic>
#include <mutex>
#include <string>

#include "platform/plugin.h"
#include "platform/threads.h"

namespace rnnvm::kernels::cpu {
namespace {

constexpr const char* kLibrary = RNNVM_BLAS_LIBRARY;  // Empty without it.

platform::Mutex loading;
std::atomic<blas::GemmFunction> loaded = nullptr;

blas::GemmFunction Load(std::string& problem) {
  if (!BuiltWithBlas()) {
    problem = "this build was configured with RNNVM_WITH_OPENBLAS=OFF";
    return nullptr;
  }
  void* start = platform::FindInPlugin(kLibrary, blas::kStartSymbol, problem);
  if (start == nullptr) return nullptr;
  if (!reinterpret_cast<blas::StartFunction>(start)()) {
    problem = "there is no memory or address space for its buffer of 128 MiB";
    return nullptr;
  }
  return reinterpret_cast<blas::GemmFunction>(
      platform::FindInPlugin(kLibrary, blas::kGemmSymbol, problem));
}

}  // namespace

bool BuiltWithBlas() { return kLibrary[0] != '\0'; }

blas::GemmFunction LoadBlas(std::string& problem) {
  if (loaded != nullptr) return loaded;
  const std::lock_guard lock(loading);
  if (loaded == nullptr) loaded = Load(problem);
  return loaded;
}

}  // namespace rnnvm::kernels::cpu
