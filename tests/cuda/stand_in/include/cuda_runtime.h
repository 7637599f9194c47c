// A host stand-in for the part of the CUDA runtime that the back end uses.
//
// It is as unforgiving as the documentation allows. Work runs only when it is
// waited for, device memory faults when the host touches it and starts out as
// NaN, and a call that breaks a contract fails and says why on standard error.

#ifndef RNNVM_TESTS_CUDA_STAND_IN_INCLUDE_CUDA_RUNTIME_H_
#define RNNVM_TESTS_CUDA_STAND_IN_INCLUDE_CUDA_RUNTIME_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <type_traits>

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.

#define CUDART_VERSION 13000
#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __launch_bounds__(threads)

#pragma GCC visibility push(default)

// Keeps the symbols apart from those of a real runtime in the same process.
inline namespace cuda_stand_in {

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInitializationError = 3,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorStubLibrary = 34,
  cudaErrorInsufficientDriver = 35,
  cudaErrorNoDevice = 100,
  cudaErrorInvalidDevice = 101,
  cudaErrorNoKernelImageForDevice = 209,
  cudaErrorUnsupportedPtxVersion = 222,
  cudaErrorInvalidResourceHandle = 400,
  cudaErrorIllegalAddress = 700,
  cudaErrorLaunchFailure = 719,
  cudaErrorStreamCaptureUnsupported = 900,
  cudaErrorStreamCaptureInvalidated = 901,
  cudaErrorStreamCaptureImplicit = 906,
  cudaErrorUnknown = 999,
};
enum cudaMemcpyKind {
  cudaMemcpyHostToDevice = 1,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice
};
enum cudaMemoryType {
  cudaMemoryTypeUnregistered,
  cudaMemoryTypeHost,
  cudaMemoryTypeDevice,
  cudaMemoryTypeManaged
};
enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor = 75,
  cudaDevAttrComputeCapabilityMinor
};
enum cudaStreamCaptureStatus {
  cudaStreamCaptureStatusNone,
  cudaStreamCaptureStatusActive
};
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal = 1 };
inline constexpr unsigned cudaEnableDefault = 0;
inline constexpr unsigned cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventDisableTiming = 2;

struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
};

struct dim3 {
  explicit dim3(unsigned size = 1) : x(size) {}
  unsigned x;
};

using cudaStream_t = struct Stream*;
using cudaEvent_t = struct Event*;
using cudaGraph_t = struct Graph*;
using cudaGraphExec_t = struct ExecutableGraph*;

// There are two devices, or none if CUDA_VISIBLE_DEVICES is empty. Kernels have
// no code for a RNNVM_STAND_IN_CAPABILITY below 75. A forked child has no CUDA.
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute,
                                   int device);
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned version, uint64_t flags);
// Spoils the captures of all threads.
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);

// RNNVM_STAND_IN_MEMORY is the capacity in bytes.
cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMallocHost(void** memory, size_t bytes);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes,
                                     const void* address);
cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes,
                            cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                unsigned flags);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);

cudaError_t cudaStreamBeginCapture(cudaStream_t stream,
                                   cudaStreamCaptureMode mode);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                  cudaStreamCaptureStatus* status);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable,
                                          cudaGraph_t graph, uint64_t flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);

// What device code sees.
extern dim3 gridDim;
extern dim3 blockDim;
extern dim3 blockIdx;
extern dim3 threadIdx;
void __syncthreads();
void* SharedMemory();

inline int atomicCAS(int* address, int expected, int value) {
  const int old = *address;
  if (old == expected) *address = value;
  return old;
}

// The rest is not NVIDIA's.
struct KernelLaunch {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  std::function<void()> thread;
};
cudaError_t LaunchKernel(KernelLaunch launch,
                         std::span<const std::byte> argument,
                         cudaStream_t stream);

struct Statistics {
  int64_t kernel_launches;       // Not those within a graph.
  int64_t overlapping_launches;  // Unordered with those of another stream.
  int64_t graph_launches;
  int64_t waits;
  int64_t pageable_copies;
  int64_t barriers;  // Each counts once for its block.
  int64_t blas_handles_made;
  size_t bytes_allocated;
};
Statistics GetStatistics();

// Forgets a failure of device code, which otherwise spoils every later call,
// and which GPUs have been used.
void ResetDevice();
bool IsInitialized(int device);
// Calls this once, as soon as the next capture has begun.
void DuringNextCapture(std::function<void()> action);

template <typename Argument>
cudaError_t cudaLaunchKernel(void (*kernel)(Argument), dim3 grid, dim3 block,
                             void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  static_assert(std::is_trivially_copyable_v<Argument>);
  const Argument argument = *static_cast<Argument*>(arguments[0]);
#if __has_builtin(__builtin_clear_padding)
  // Its words are searched for host pointers, and padding may hold stale ones.
  // A copy, because GCC 12 also clears members that follow a large array.
  Argument searched = argument;
  __builtin_clear_padding(&searched);
  const auto bytes = std::as_bytes(std::span(&searched, 1));
#else
  const std::span<const std::byte> bytes;
#endif
  static_assert(sizeof(Argument) <= 4096,
                "the arguments of a kernel are limited");
  return LaunchKernel(
      {grid, block, shared_bytes, [kernel, argument] { kernel(argument); }},
      bytes, stream);
}

}  // namespace cuda_stand_in

#pragma GCC visibility pop

// NOLINTEND(readability-identifier-naming)

#endif  // RNNVM_TESTS_CUDA_STAND_IN_INCLUDE_CUDA_RUNTIME_H_
