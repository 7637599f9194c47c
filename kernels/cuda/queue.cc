#include "kernels/cuda/queue.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace rnnvm::kernels::cuda {

Queue::Queue(int device) : device_(device) {
  const DeviceScope scope(device_);
  int current = 0;
  // If the scope could not open the device, trying again gives the cause.
  if (Check(cudaGetDevice(&current), "cudaGetDevice") &&
      (current == device_ || Check(cudaSetDevice(device_), "cudaSetDevice")) &&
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
         Check(BorrowBlas(lane.blas), "cublasCreate") &&
         // The default mode never rounds float32 operands to TF32.
         Check(cublasSetMathMode(lane.blas, CUBLAS_DEFAULT_MATH),
               "cublasSetMathMode") &&
         // In this order, because setting the stream forgets the workspace.
         Check(cublasSetStream(lane.blas, lane.stream), "cublasSetStream") &&
         Check(cublasSetWorkspace(lane.blas, lane.workspace, kWorkspaceBytes),
               "cublasSetWorkspace");
}

Queue::~Queue() {
  const DeviceScope scope(device_);
  for (const Lane& lane : {main_, side_}) {
    if (lane.stream != nullptr) cudaStreamSynchronize(lane.stream);
    if (lane.blas != nullptr) ReturnBlas(lane.blas);
    if (lane.workspace != nullptr) cudaFree(lane.workspace);
    if (lane.stream != nullptr) cudaStreamDestroy(lane.stream);
  }
  if (event_ != nullptr) cudaEventDestroy(event_);
  if (!pinned_.empty()) cudaFreeHost(pinned_.data());
}

void Queue::Order(cudaStream_t earlier, cudaStream_t later) {
  const DeviceScope scope(device_);
  if (Check(cudaEventRecord(event_, earlier), "cudaEventRecord"))
    Check(cudaStreamWaitEvent(later, event_, 0), "cudaStreamWaitEvent");
}

Queue::Failure Queue::TakeFailure() { return std::exchange(failure_, {}); }

bool Queue::Check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return true;
  if (ok()) failure_ = {call, cudaGetErrorString(status), status};
  cudaGetLastError();  // Reported by us, so not to the next library that asks.
  return false;
}

bool Queue::Check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return true;
  if (ok())
    failure_ = {call, cublasGetStatusString(status),
                status == CUBLAS_STATUS_ALLOC_FAILED ? cudaErrorMemoryAllocation
                                                     : cudaErrorUnknown};
  return false;
}

void Queue::Gemm(const GemmShape& shape, const Matrices& out, const Matrices& a,
                 const Matrices& b) {
  constexpr float kOne = 1;
  constexpr float kZero = 0;
  if (!ok()) return;
  const DeviceScope scope(device_);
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
  const DeviceScope scope(device_);
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, std::max<size_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  if (!Check(status, "cudaMalloc")) return nullptr;
  Zero(memory, bytes);
  return static_cast<std::byte*>(memory);
}

void Queue::Free(void* memory) {
  const DeviceScope scope(device_);
  Wait();
  Check(cudaFree(memory), "cudaFree");
}

void Queue::Zero(void* memory, size_t bytes) {
  const DeviceScope scope(device_);
  Check(cudaMemsetAsync(memory, 0, bytes, stream()), "cudaMemsetAsync");
}

void Queue::Transfer(void* to, const void* from, size_t bytes,
                     cudaMemcpyKind kind) {
  if (!ok() || bytes == 0) return;
  const DeviceScope scope(device_);
  Check(cudaMemcpyAsync(to, from, bytes, kind, stream()), "cudaMemcpyAsync");
}

void Queue::Copy(void* to, const void* from, size_t bytes) {
  Transfer(to, from, bytes, cudaMemcpyDeviceToDevice);
}

std::span<std::byte> Queue::Stage(size_t bytes) {
  constexpr size_t kLeastPinned = size_t{1} << 20;
  constexpr size_t kMostPinned = size_t{32} << 20;
  bytes = std::min(bytes, kMostPinned);
  const size_t wanted = pinned_used_ + bytes;
  if (wanted > pinned_.size() && pinned_used_ > 0) Wait();
  // It grows, so that the next call like this one waits only at its end.
  if (wanted > pinned_.size() && pinned_.size() < kMostPinned && ok()) {
    const DeviceScope scope(device_);
    if (!pinned_.empty()) cudaFreeHost(std::exchange(pinned_, {}).data());
    const size_t size = std::clamp(2 * wanted, kLeastPinned, kMostPinned);
    void* memory = nullptr;
    if (Check(cudaMallocHost(&memory, size), "cudaMallocHost"))
      pinned_ = {static_cast<std::byte*>(memory), size};
  }
  if (!ok()) return {};
  pinned_used_ += bytes;
  return pinned_.subspan(pinned_used_ - bytes, bytes);
}

void Queue::Upload(void* to, const void* from, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const std::span<std::byte> staged = Stage(bytes - done);
    if (staged.empty()) return;
    std::memcpy(staged.data(), static_cast<const std::byte*>(from) + done,
                staged.size());
    Transfer(static_cast<std::byte*>(to) + done, staged.data(), staged.size(),
             cudaMemcpyHostToDevice);
    done += staged.size();
  }
}

void Queue::Download(void* to, const void* from, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const std::span<std::byte> staged = Stage(bytes - done);
    if (staged.empty()) return;
    Transfer(staged.data(), static_cast<const std::byte*>(from) + done,
             staged.size(), cudaMemcpyDeviceToHost);
    arrivals_.push_back({staged, static_cast<std::byte*>(to) + done});
    done += staged.size();
  }
}

void Queue::Wait() {
  const DeviceScope scope(device_);
  if (Check(cudaStreamSynchronize(stream()), "cudaStreamSynchronize") && ok()) {
    for (const auto& [staged, to] : arrivals_)
      std::memcpy(to, staged.data(), staged.size());
  }
  arrivals_.clear();
  pinned_used_ = 0;
}

}  // namespace rnnvm::kernels::cuda
