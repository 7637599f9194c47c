// The CUDA streams of one context, with their cuBLAS handles.

#ifndef RNNVM_KERNELS_CUDA_QUEUE_H_
#define RNNVM_KERNELS_CUDA_QUEUE_H_

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <array>
#include <cstddef>
#include <cstdint>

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
  // While it lives, the queue's device is the current one.
  class Scope {
   public:
    explicit Scope(int device);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    int previous_ = -1;  // Unless nothing had to change.
  };

  struct Failure {
    const char* call = nullptr;  // Null if nothing failed.
    const char* cause = "";
    bool out_of_memory = false;
  };

  // On the current device.
  Queue();
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  int device() const { return device_; }
  // The main stream.
  cudaStream_t stream() const { return main_.stream; }
  int max_shared_bytes() const { return max_shared_bytes_; }
  int64_t launches() const { return launches_; }

  bool ok() const { return failure_.call == nullptr; }
  Failure TakeFailure();
  bool Check(cudaError_t status, const char* call);
  bool Check(cublasStatus_t status, const char* call);

  template <typename Argument>
  void Launch(void (*kernel)(Argument), int blocks, int threads,
              size_t shared_bytes, Argument argument) {
    constexpr size_t kSharedWithoutAsking = 48 << 10;
    if (!ok()) return;
    const Scope scope(device_);
    // The limit belongs to the kernel, so every context sets the same one.
    if (shared_bytes > kSharedWithoutAsking &&
        !Check(cudaFuncSetAttribute(kernel,
                                    cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    max_shared_bytes_),
               "cudaFuncSetAttribute")) {
      return;
    }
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
  void Copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind);
  void Wait();

 private:
  struct Lane {
    cudaStream_t stream = nullptr;
    cublasHandle_t blas = nullptr;
    void* workspace = nullptr;
  };

  bool Open(Lane& lane);

  int device_ = 0;
  int max_shared_bytes_ = 0;
  Lane main_;
  Lane side_;
  const Lane* lane_ = &main_;
  cudaEvent_t event_ = nullptr;
  int64_t launches_ = 0;
  Failure failure_;
};

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_QUEUE_H_
