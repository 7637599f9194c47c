#include "kernels/cuda/queue.h"

#include <algorithm>
#include <utility>

namespace rnnvm::kernels::cuda {

Queue::Scope::Scope(int device) {
  int current = device;
  if (cudaGetDevice(&current) == cudaSuccess && current != device &&
      cudaSetDevice(device) == cudaSuccess)
    previous_ = current;
}

Queue::Scope::~Scope() {
  if (previous_ >= 0) cudaSetDevice(previous_);
}

Queue::Queue() {
  if (Check(cudaGetDevice(&device_), "cudaGetDevice") &&
      Check(cudaDeviceGetAttribute(&max_shared_bytes_,
                                   cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                   device_),
            "cudaDeviceGetAttribute") &&
      Check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming),
            "cudaEventCreateWithFlags") &&
      Open(main_)) {
    Open(side_);
  }
}

bool Queue::Open(Lane& lane) {
  // What cuBLAS asks for on Hopper. Without it, each captured graph allocates.
  constexpr size_t kWorkspaceBytes = size_t{32} << 20;
  return Check(cudaStreamCreateWithFlags(&lane.stream, cudaStreamNonBlocking),
               "cudaStreamCreateWithFlags") &&
         Check(cudaMalloc(&lane.workspace, kWorkspaceBytes), "cudaMalloc") &&
         Check(cublasCreate(&lane.blas), "cublasCreate") &&
         // The default mode never rounds float32 operands to TF32.
         Check(cublasSetMathMode(lane.blas, CUBLAS_DEFAULT_MATH),
               "cublasSetMathMode") &&
         // In this order, because setting the stream forgets the workspace.
         Check(cublasSetStream(lane.blas, lane.stream), "cublasSetStream") &&
         Check(cublasSetWorkspace(lane.blas, lane.workspace, kWorkspaceBytes),
               "cublasSetWorkspace");
}

Queue::~Queue() {
  const Scope scope(device_);
  for (const Lane& lane : {main_, side_}) {
    if (lane.stream != nullptr) cudaStreamSynchronize(lane.stream);
    if (lane.blas != nullptr) cublasDestroy(lane.blas);
    if (lane.workspace != nullptr) cudaFree(lane.workspace);
    if (lane.stream != nullptr) cudaStreamDestroy(lane.stream);
  }
  if (event_ != nullptr) cudaEventDestroy(event_);
}

void Queue::Order(cudaStream_t earlier, cudaStream_t later) {
  const Scope scope(device_);
  if (Check(cudaEventRecord(event_, earlier), "cudaEventRecord"))
    Check(cudaStreamWaitEvent(later, event_, 0), "cudaStreamWaitEvent");
}

Queue::Failure Queue::TakeFailure() { return std::exchange(failure_, {}); }

bool Queue::Check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return true;
  if (ok())
    failure_ = {call, cudaGetErrorString(status),
                status == cudaErrorMemoryAllocation};
  cudaGetLastError();  // Reported by us, so not to the next library that asks.
  return false;
}

bool Queue::Check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return true;
  if (ok())
    failure_ = {call, cublasGetStatusString(status),
                status == CUBLAS_STATUS_ALLOC_FAILED};
  return false;
}

void Queue::Gemm(const GemmShape& shape, const Matrices& out, const Matrices& a,
                 const Matrices& b) {
  constexpr float kOne = 1;
  constexpr float kZero = 0;
  if (!ok()) return;
  const Scope scope(device_);
  // cuBLAS is column-major, so it sees each matrix transposed: out' = b' a'.
  const auto operation = [](const Matrices& x) {
    return x.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  if (shape.batch == 1) {
    Check(cublasSgemm(lane_->blas, operation(b), operation(a),
                      narrow(shape.columns), narrow(shape.rows),
                      narrow(shape.depth), &kOne, b.data, narrow(b.stride),
                      a.data, narrow(a.stride), &kZero, out.data,
                      narrow(out.stride)),
          "cublasSgemm");
    ++launches_;
    return;
  }
  constexpr int64_t kLargestGrid = 65535;
  for (int64_t first = 0; first < shape.batch;
       first += kLargestGrid, ++launches_) {
    const auto start = [&](const Matrices& x) {
      return x.data + first * x.batch_stride;
    };
    Check(cublasSgemmStridedBatched(
              lane_->blas, operation(b), operation(a), narrow(shape.columns),
              narrow(shape.rows), narrow(shape.depth), &kOne, start(b),
              narrow(b.stride), b.batch_stride, start(a), narrow(a.stride),
              a.batch_stride, &kZero, start(out), narrow(out.stride),
              out.batch_stride,
              narrow(std::min(kLargestGrid, shape.batch - first))),
          "cublasSgemmStridedBatched");
  }
}

std::byte* Queue::Allocate(size_t bytes) {
  const Scope scope(device_);
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, std::max<size_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  if (!Check(status, "cudaMalloc")) return nullptr;
  Check(cudaMemsetAsync(memory, 0, bytes, stream()), "cudaMemsetAsync");
  return static_cast<std::byte*>(memory);
}

void Queue::Free(void* memory) {
  const Scope scope(device_);
  Wait();
  Check(cudaFree(memory), "cudaFree");
}

void Queue::Copy(void* to, const void* from, size_t bytes,
                 cudaMemcpyKind kind) {
  if (!ok() || bytes == 0) return;
  const Scope scope(device_);
  Check(cudaMemcpyAsync(to, from, bytes, kind, stream()), "cudaMemcpyAsync");
}

void Queue::Wait() {
  Check(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
}

}  // namespace rnnvm::kernels::cuda
