// What the contexts of a process share on a GPU: the current device and cuBLAS
// handles.

#ifndef RNNVM_KERNELS_CUDA_DEVICE_H_
#define RNNVM_KERNELS_CUDA_DEVICE_H_

#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime.h>

#include <optional>

namespace rnnvm::kernels::cuda {

// While it lives, this device is the thread's current one. Almost any call of
// the runtime initialises the current device, which takes hundreds of MB.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  // Null if the thread had used no device. Empty if nothing had to change.
  std::optional<CUcontext> previous_;
};

// Handles are reused and never destroyed. Destroying one waits for the whole
// device, which spoils every thread's capture, and crashes once CUDA has shut
// down. The handle is of the current context, and a borrower sets its stream
// and workspace.
cublasStatus_t BorrowBlas(cublasHandle_t& handle);
void ReturnBlas(cublasHandle_t handle);

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_DEVICE_H_
