#include "vm/backends/backend.h"

#include <algorithm>
#include <memory>

#include "kernels/cpu/thread_pool.h"
#include "vm/backends/cpu/cpu_backend.h"
#include "vm/backends/reference_backend.h"

namespace rnnvm::vm {

std::unique_ptr<Backend> CreateBackend(const rnnvm_options& options,
                                       WeightCache& weights, Error& error) {
  if (options.threads < 1) {
    Fail(error, RNNVM_INVALID_ARGUMENT,
         "cannot run on %d threads. Ask for 1 or more.", options.threads);
    return nullptr;
  }
  switch (options.device) {
    case RNNVM_DEVICE_CPU: {
      // Threads without a core of their own would only wait for each other.
      const int threads =
          options.threads == 1
              ? 1
              : std::min(options.threads, kernels::cpu::UsableCores());
      return cpu::CreateCpuBackend({.gemm = options.gemm, .threads = threads},
                                   weights, error);
    }
    case RNNVM_DEVICE_REFERENCE:
      return std::make_unique<ReferenceBackend>();
    case RNNVM_DEVICE_CUDA:
      Fail(error, RNNVM_UNAVAILABLE,
           "this build has no CUDA back end. Run on the CPU (--device cpu).");
      return nullptr;
  }
  Fail(error, RNNVM_INVALID_ARGUMENT,
       "there is no device number %d. Use a value of rnnvm_device.",
       static_cast<int>(options.device));
  return nullptr;
}

}  // namespace rnnvm::vm
