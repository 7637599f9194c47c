// The CUDA streams of one context, with their cuBLAS handles.

#ifndef RNNVM_KERNELS_CUDA_QUEUE_H_
#define RNNVM_KERNELS_CUDA_QUEUE_H_

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cuda/device.h"

namespace rnnvm::kernels::cuda {

// Row-major matrices, as cuBLAS can address them.
struct Matrices {
  float* data = nullptr;
  int64_t stride = 0;  // Between rows, or columns if `transposed`.
  int64_t batch_stride = 0;
  bool transposed = false;
};

struct GemmShape {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t batch = 1;
};

// Work runs in the order in which it is queued. The first failure is kept, and
// nothing more is queued until it has been taken.
class Queue {
 public:
  struct Failure {
    const char* call = nullptr;  // Null if nothing failed.
    const char* cause = "";
    cudaError_t status = cudaSuccess;  // For cuBLAS, the nearest one.
  };

  explicit Queue(int device);
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  int device() const { return device_; }
  // The main stream.
  cudaStream_t stream() const { return main_.stream; }
  int64_t launches() const { return launches_; }

  bool ok() const { return failure_.call == nullptr; }
  Failure TakeFailure();
  bool Check(cudaError_t status, const char* call);
  bool Check(cublasStatus_t status, const char* call);

  template <typename Argument>
  void Launch(void (*kernel)(Argument), int blocks, int threads,
              size_t shared_bytes, Argument argument) {
    if (!ok()) return;
    const DeviceScope scope(device_);
    std::array<void*, 1> arguments = {&argument};
    Check(cudaLaunchKernel(kernel, dim3(blocks), dim3(threads),
                           arguments.data(), shared_bytes, lane_->stream),
          "cudaLaunchKernel");
    ++launches_;
  }

  // out = a b in true float32. No size is 0, and `out` is not transposed.
  void Gemm(const GemmShape& shape, const Matrices& out, const Matrices& a,
            const Matrices& b);

  // Runs the kernels that `side` launches on the side stream, concurrently with
  // those of `main`. Both follow all earlier work, and precede all later work.
  template <typename Side, typename Main>
  void RunConcurrently(const Side& side, const Main& main) {
    Order(main_.stream, side_.stream);
    lane_ = &side_;
    side();
    lane_ = &main_;
    main();
    Order(side_.stream, main_.stream);
  }

  // Makes later work in one stream wait for what is in another now.
  void Order(cudaStream_t earlier, cudaStream_t later);

  // Zeroed. Null, without a failure, if the device has no room.
  std::byte* Allocate(size_t bytes);
  void Free(void* memory);
  void Zero(void* memory, size_t bytes);
  // Within the device.
  void Copy(void* to, const void* from, size_t bytes);
  // Both pass through pinned memory, since CUDA does not say when it touches
  // pageable memory. An upload has read `from` on return, and a download has
  // written `to` by the end of the next Wait.
  void Upload(void* to, const void* from, size_t bytes);
  void Download(void* to, const void* from, size_t bytes);
  void Wait();

 private:
  struct Lane {
    cudaStream_t stream = nullptr;
    cublasHandle_t blas = nullptr;
    void* workspace = nullptr;
  };

  struct Arrival {
    std::span<const std::byte> staged;
    std::byte* to;
  };

  bool Open(Lane& lane);
  void Transfer(void* to, const void* from, size_t bytes, cudaMemcpyKind kind);
  // Pinned memory for the first of `bytes`, until the next Wait. It waits if
  // there is no room. Empty after a failure.
  std::span<std::byte> Stage(size_t bytes);

  int device_;
  Lane main_;
  Lane side_;
  const Lane* lane_ = &main_;
  cudaEvent_t event_ = nullptr;
  int64_t launches_ = 0;
  Failure failure_;
  std::span<std::byte> pinned_;
  size_t pinned_used_ = 0;
  std::vector<Arrival> arrivals_;
};

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_QUEUE_H_
