#include "kernels/cuda/device.h"

#include <list>
#include <mutex>

namespace rnnvm::kernels::cuda {
namespace {

// Found through the runtime, so that the library loads without a driver.
template <typename Function>
Function* DriverFunction(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
  cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
  return reinterpret_cast<Function*>(function);
}

struct Driver {
  decltype(&cuCtxGetCurrent) get_context =
      DriverFunction<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(&cuCtxSetCurrent) set_context =
      DriverFunction<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const Driver& TheDriver() {
  static const Driver driver;
  return driver;
}

// Empty without a driver.
std::optional<CUcontext> CurrentContext() {
  const Driver& driver = TheDriver();
  CUcontext context = nullptr;
  if (driver.get_context == nullptr || driver.set_context == nullptr ||
      driver.get_context(&context) != CUDA_SUCCESS)
    return std::nullopt;
  return context;
}

struct BlasPool {
  struct Entry {
    std::optional<CUcontext> context;
    cublasHandle_t handle = nullptr;
    bool is_lent = true;
  };

  std::mutex mutex;
  std::list<Entry> entries;
};

// Never destroyed, since a global context may outlive it.
BlasPool& TheBlasPool() {
  static auto* const pool = new BlasPool;
  return *pool;
}

}  // namespace

DeviceScope::DeviceScope(int device) {
  int current = device;
  if (cudaGetDevice(&current) != cudaSuccess || current == device) return;
  previous_ = CurrentContext();
  cudaSetDevice(device);
}

// cudaSetDevice would initialise the previous device, even if it was unused.
DeviceScope::~DeviceScope() {
  if (previous_) TheDriver().set_context(*previous_);
}

cublasStatus_t BorrowBlas(cublasHandle_t& handle) {
  const std::optional<CUcontext> context = CurrentContext();
  BlasPool& pool = TheBlasPool();
  const std::lock_guard lock(pool.mutex);
  for (BlasPool::Entry& entry : pool.entries) {
    if (entry.is_lent || entry.context != context) continue;
    entry.is_lent = true;
    handle = entry.handle;
    return CUBLAS_STATUS_SUCCESS;
  }
  BlasPool::Entry& entry = pool.entries.emplace_back();
  entry.context = context;
  const cublasStatus_t status = cublasCreate(&entry.handle);
  if (status == CUBLAS_STATUS_SUCCESS) {
    handle = entry.handle;
  } else {
    pool.entries.pop_back();
  }
  return status;
}

void ReturnBlas(cublasHandle_t handle) {
  BlasPool& pool = TheBlasPool();
  const std::lock_guard lock(pool.mutex);
  for (BlasPool::Entry& entry : pool.entries) {
    if (entry.handle == handle) entry.is_lent = false;
  }
}

}  // namespace rnnvm::kernels::cuda
