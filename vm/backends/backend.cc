#include "vm/backends/backend.h"

#include <algorithm>
#include <memory>
#include <string>

#include "platform/plugin.h"
#include "platform/threads.h"
#include "vm/backends/cpu/cpu_backend.h"
#include "vm/backends/cuda/entry.h"
#include "vm/backends/reference_backend.h"

namespace rnnvm::vm {

namespace {

// The back end is a plug-in because loading cuBLAS takes a tenth of a second.
std::unique_ptr<Backend> CreateCudaBackend(uint64_t gpu, size_t weight_limit,
                                           Error& error) {
  std::string problem;
  void* create = platform::FindInPlugin(
      platform::ChosenPlugin("RNNVM_CUDA_LIBRARY", "librnnvm_cuda.so"),
      cuda::kCreateSymbol, problem);
  if (create == nullptr) {
    Fail(error, RNNVM_UNAVAILABLE,
         "cannot load the CUDA back end (%s). It is built where the CUDA "
         "toolkit is installed, and needs cuBLAS. Or run on the CPU (--device "
         "cpu).",
         problem.c_str());
    return nullptr;
  }
  return std::unique_ptr<Backend>(reinterpret_cast<cuda::CreateFunction>(
      create)(RNNVM_PLUGIN_INTERFACE, weight_limit, &error, gpu));
}

// The cap on packed weights. Padding and extra layouts stay well within kGrowth
// times the file's size; only weights that are a broadcast can exceed it.
size_t PackedLimit(const rnnvm_options& options, size_t program_bytes) {
  constexpr uint64_t kGrowth = 64;
  const uint64_t limit = options.memory_limit + kGrowth * program_bytes;
  const bool is_limited = options.memory_limit != 0 &&
                          limit >= options.memory_limit && limit < SIZE_MAX;
  return is_limited ? static_cast<size_t>(limit) : SIZE_MAX;
}

}  // namespace

std::unique_ptr<Backend> CreateBackend(const rnnvm_options& options,
                                       size_t program_bytes,
                                       WeightCache& weights, Error& error) {
  if (options.threads < 1) {
    Fail(error, RNNVM_INVALID_ARGUMENT,
         "cannot run on %d threads. Ask for 1 or more.", options.threads);
    return nullptr;
  }
  if (options.gemm != RNNVM_GEMM_AUTO && options.gemm != RNNVM_GEMM_PACKED &&
      options.gemm != RNNVM_GEMM_BLAS) {
    Fail(error, RNNVM_INVALID_ARGUMENT,
         "there is no gemm number %d. Use a value of rnnvm_gemm.",
         static_cast<int>(options.gemm));
    return nullptr;
  }
  if (options.gpu != 0 && options.device != RNNVM_DEVICE_CUDA) {
    Fail(error, RNNVM_INVALID_ARGUMENT,
         "the options name a GPU, but another device. Set `device` to "
         "RNNVM_DEVICE_CUDA, or `gpu` to 0.");
    return nullptr;
  }
  switch (options.device) {
    case RNNVM_DEVICE_CPU: {
      // Threads without a core of their own would only wait for each other.
      const int threads =
          options.threads == 1
              ? 1
              : std::min(options.threads, platform::UsableCores());
      return cpu::CreateCpuBackend(
          {.gemm = options.gemm,
           .threads = threads,
           .packed_limit = PackedLimit(options, program_bytes)},
          weights, error);
    }
    case RNNVM_DEVICE_REFERENCE:
      return std::make_unique<ReferenceBackend>();
    case RNNVM_DEVICE_CUDA:
      return CreateCudaBackend(options.gpu, PackedLimit(options, program_bytes),
                               error);
    case RNNVM_DEVICE_MAX_ENUM:
      break;
  }
  Fail(error, RNNVM_INVALID_ARGUMENT,
       "there is no device number %d. Use a value of rnnvm_device.",
       static_cast<int>(options.device));
  return nullptr;
}

}  // namespace rnnvm::vm
