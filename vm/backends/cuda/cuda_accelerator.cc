#include "vm/backends/cuda/cuda_accelerator.h"

#include "kernels/cuda/kernels.h"

namespace rnnvm::vm::cuda {
namespace {

using kernels::cuda::DeviceScope;
using kernels::cuda::Queue;

class Graph final : public Accelerator::Recording {
 public:
  Graph(Queue& queue, cudaGraphExec_t graph) : queue_(queue), graph_(graph) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  // A launch that is under way still finishes.
  ~Graph() override {
    const DeviceScope scope(queue_.device());
    cudaGraphExecDestroy(graph_);
  }

  void Replay() override {
    const DeviceScope scope(queue_.device());
    if (queue_.ok())
      queue_.Check(cudaGraphLaunch(graph_, queue_.stream()), "cudaGraphLaunch");
  }

 private:
  Queue& queue_;
  cudaGraphExec_t graph_;
};

bool FailForArchitecture(int device, const char* cause, Error& error) {
  int major = 0;
  int minor = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  return Fail(error, RNNVM_UNAVAILABLE,
              "this build has no code that GPU %d can run (CUDA says: %s). "
              "Build with -DCMAKE_CUDA_ARCHITECTURES=%d%d and a toolkit that "
              "supports it, or run on the CPU (--device cpu).",
              device, cause, major, minor);
}

}  // namespace

bool FailOnDevice(const Queue::Failure& failure, int device, Error& error) {
  rnnvm_status status = RNNVM_UNAVAILABLE;
  const char* problem = "the GPU failed";
  const char* remedy = "Check it with nvidia-smi";
  switch (failure.status) {
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return FailForArchitecture(device, failure.cause, error);
    case cudaErrorMemoryAllocation:
      status = RNNVM_OUT_OF_MEMORY;
      problem = "the GPU is out of memory";
      remedy = "Free some, use smaller inputs";
      break;
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      problem =
          "there is no usable GPU: the NVIDIA driver is missing or too old";
      remedy = "Check nvidia-smi";
      break;
    case cudaErrorNoDevice:
      problem = "there is no usable GPU: no CUDA device was found";
      remedy = "Check nvidia-smi and CUDA_VISIBLE_DEVICES";
      break;
    case cudaErrorInitializationError:
      problem = "CUDA could not start in this process";
      remedy =
          "If it was forked from one that had used CUDA, spawn it instead. "
          "Otherwise check nvidia-smi";
      break;
    default:
      break;
  }
  return Fail(error, status,
              "%s (%s says: %s). %s, or run on the CPU (--device cpu).",
              problem, failure.call, failure.cause, remedy);
}

bool CudaAccelerator::Report(Error& error) {
  return queue_.ok() || FailOnDevice(queue_.TakeFailure(), ordinal(), error);
}

void CudaAccelerator::Copy(void* to, const void* from, size_t bytes) {
  queue_.Copy(to, from, bytes);
}

std::shared_ptr<std::byte> CudaAccelerator::AllocateShared(size_t bytes,
                                                           Error& error) {
  std::shared_ptr<std::byte> shared(Allocate(bytes),
                                    [device = ordinal()](std::byte* memory) {
                                      const DeviceScope scope(device);
                                      cudaFree(memory);
                                    });
  if (shared == nullptr) queue_.Check(cudaErrorMemoryAllocation, "cudaMalloc");
  return Report(error) ? shared : nullptr;
}

bool CudaAccelerator::Holds(const void* address) {
  const DeviceScope scope(ordinal());
  cudaPointerAttributes attributes = {};
  if (cudaPointerGetAttributes(&attributes, address) != cudaSuccess) {
    cudaGetLastError();
    return false;
  }
  return attributes.type == cudaMemoryTypeManaged ||
         (attributes.type == cudaMemoryTypeDevice &&
          attributes.device == ordinal());
}

void CudaAccelerator::Upload(void* to, const void* from, size_t bytes) {
  queue_.Upload(to, from, bytes);
}

void CudaAccelerator::Download(void* to, const void* from, size_t bytes) {
  queue_.Download(to, from, bytes);
  queue_.Wait();
}

void CudaAccelerator::QueueDownload(void* to, const void* from, size_t bytes) {
  queue_.Download(to, from, bytes);
}

void CudaAccelerator::WriteScalar(void* to, int64_t value) {
  launcher_.BeginRun(nullptr, 0);
  kernels::cuda::WriteScalar(static_cast<int64_t*>(to), value, launcher_);
}

bool CudaAccelerator::Wait(Error& error) {
  queue_.Wait();
  return Report(error);
}

bool CudaAccelerator::WaitForFault(FaultReport& report, Error& error) {
  const kernels::cuda::FaultRecord record = launcher_.TakeFault();
  report = {{static_cast<Fault::Kind>(record.kind), record.value, record.low,
             record.high},
            record.site};
  return Report(error);
}

bool CudaAccelerator::CheckStream(void* stream, Error& error) {
  const DeviceScope scope(ordinal());
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  const cudaError_t status =
      cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &capture);
  // The default stream is part of the capture of any blocking stream.
  if (status == cudaErrorStreamCaptureImplicit) {
    cudaGetLastError();
  } else if (!queue_.Check(status, "cudaStreamIsCapturing") ||
             capture == cudaStreamCaptureStatusNone) {
    return Report(error);
  }
  return Fail(error, RNNVM_INVALID_ARGUMENT,
              "the stream is capturing a CUDA graph, whose replays would not "
              "advance the state. Run outside the capture: the context records "
              "graphs of its own.");
}

void CudaAccelerator::WaitForStream(void* stream) {
  queue_.Order(static_cast<cudaStream_t>(stream), queue_.stream());
}

bool CudaAccelerator::MakeStreamWait(void* stream, Error& error) {
  queue_.Order(queue_.stream(), static_cast<cudaStream_t>(stream));
  return Report(error);
}

bool CudaAccelerator::BeginRecording(Error& error) {
  if (!Report(error)) return false;
  const DeviceScope scope(ordinal());
  // Thread-local, so that the host's other threads may still allocate.
  queue_.Check(
      cudaStreamBeginCapture(queue_.stream(), cudaStreamCaptureModeThreadLocal),
      "cudaStreamBeginCapture");
  return true;
}

std::unique_ptr<Accelerator::Recording> CudaAccelerator::EndRecording() {
  const DeviceScope scope(ordinal());
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  queue_.Check(cudaStreamEndCapture(queue_.stream(), &graph),
               "cudaStreamEndCapture");
  if (queue_.ok())
    queue_.Check(cudaGraphInstantiateWithFlags(&executable, graph, 0),
                 "cudaGraphInstantiateWithFlags");
  if (graph != nullptr) cudaGraphDestroy(graph);
  if (queue_.ok()) return std::make_unique<Graph>(queue_, executable);
  // Nothing has run. A lasting failure comes back when the work is queued.
  queue_.TakeFailure();
  return nullptr;
}

}  // namespace rnnvm::vm::cuda
