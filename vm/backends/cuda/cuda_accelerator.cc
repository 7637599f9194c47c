#include "vm/backends/cuda/cuda_accelerator.h"

#include "kernels/cuda/kernels.h"

namespace rnnvm::vm::cuda {
namespace {

using kernels::cuda::Queue;

class Graph final : public Accelerator::Recording {
 public:
  Graph(Queue& queue, cudaGraphExec_t graph) : queue_(queue), graph_(graph) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  // A launch that is under way still finishes.
  ~Graph() override { cudaGraphExecDestroy(graph_); }

  void Replay() override {
    const Queue::Scope scope(queue_.device());
    if (queue_.ok())
      queue_.Check(cudaGraphLaunch(graph_, queue_.stream()), "cudaGraphLaunch");
  }

 private:
  Queue& queue_;
  cudaGraphExec_t graph_;
};

}  // namespace

bool CudaAccelerator::Report(Error& error) {
  if (queue_.ok()) return true;
  const Queue::Failure failure = queue_.TakeFailure();
  if (failure.out_of_memory) {
    return Fail(error, RNNVM_OUT_OF_MEMORY,
                "the GPU is out of memory (%s). Free some, use smaller inputs, "
                "or run on the CPU (--device cpu).",
                failure.call);
  }
  return Fail(error, RNNVM_UNAVAILABLE,
              "the GPU failed in %s: %s. Check it with nvidia-smi, or run on "
              "the CPU (--device cpu).",
              failure.call, failure.cause);
}

void CudaAccelerator::Copy(void* to, const void* from, size_t bytes) {
  queue_.Copy(to, from, bytes, cudaMemcpyDeviceToDevice);
}

std::shared_ptr<std::byte> CudaAccelerator::Share(
    std::span<const std::byte> bytes, Error& error) {
  std::shared_ptr<std::byte> copy(Allocate(bytes.size()),
                                  [device = ordinal()](std::byte* memory) {
                                    const Queue::Scope scope(device);
                                    cudaFree(memory);
                                  });
  if (copy == nullptr) queue_.Check(cudaErrorMemoryAllocation, "cudaMalloc");
  Upload(copy.get(), bytes.data(), bytes.size());
  // Other contexts read it from other streams.
  return Wait(error) ? copy : nullptr;
}

bool CudaAccelerator::Holds(const void* address) {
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
  if (bytes == 0) return;
  queue_.Copy(to, from, bytes, cudaMemcpyHostToDevice);
  // Pageable memory has been read by now, but pinned memory is read later.
  cudaPointerAttributes attributes = {};
  if (queue_.Check(cudaPointerGetAttributes(&attributes, from),
                   "cudaPointerGetAttributes") &&
      attributes.type != cudaMemoryTypeUnregistered) {
    queue_.Wait();
  }
}

void CudaAccelerator::Download(void* to, const void* from, size_t bytes) {
  queue_.Copy(to, from, bytes, cudaMemcpyDeviceToHost);
  queue_.Wait();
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

void CudaAccelerator::WaitForStream(void* stream) {
  queue_.Order(static_cast<cudaStream_t>(stream), queue_.stream());
}

bool CudaAccelerator::MakeStreamWait(void* stream, Error& error) {
  queue_.Order(queue_.stream(), static_cast<cudaStream_t>(stream));
  return Report(error);
}

void CudaAccelerator::BeginRecording() {
  const Queue::Scope scope(ordinal());
  // Thread-local, so that the host's other threads may still allocate.
  queue_.Check(
      cudaStreamBeginCapture(queue_.stream(), cudaStreamCaptureModeThreadLocal),
      "cudaStreamBeginCapture");
}

std::unique_ptr<Accelerator::Recording> CudaAccelerator::EndRecording(
    Error& error) {
  const Queue::Scope scope(ordinal());
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  queue_.Check(cudaStreamEndCapture(queue_.stream(), &graph),
               "cudaStreamEndCapture");
  if (queue_.ok())
    queue_.Check(cudaGraphInstantiateWithFlags(&executable, graph, 0),
                 "cudaGraphInstantiateWithFlags");
  if (graph != nullptr) cudaGraphDestroy(graph);
  return Report(error) ? std::make_unique<Graph>(queue_, executable) : nullptr;
}

}  // namespace rnnvm::vm::cuda
