#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <iterator>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "tests/cuda/stand_in/device.h"

inline namespace cuda_stand_in {

struct Graph {
  std::vector<Work> nodes;
};

struct ExecutableGraph {
  std::shared_ptr<const Graph> graph;
};

struct Stream : std::enable_shared_from_this<Stream> {
  // Runs the queue until `count` pieces of work have ever been run.
  void RunUpTo(uint64_t count) {
    while (done < count && !queue.empty()) {
      const Work work = std::move(queue.front());
      queue.pop_front();
      ++done;
      work();
    }
  }

  int gpu = -1;  // The default stream serves whichever is current.
  std::deque<Work> queue;
  uint64_t done = 0;
  bool unawaited = false;  // It has a kernel that nothing waits for yet.
  std::optional<Graph> capture;
  std::thread::id capturer;
  bool capture_spoiled = false;
  // A stream that waits for a captured event joins that capture. Its work
  // enters the graph as late as it may: when the first stream waits for it in
  // turn.
  Stream* origin = nullptr;
};

struct Event {
  int gpu = UseCurrentGpu();
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
  bool captured = false;
};

namespace {

constexpr size_t kSharedWithoutAsking = 48 << 10;

struct Device {
  std::recursive_mutex mutex;
  // The first is the default stream, which the others do not wait for.
  std::vector<std::shared_ptr<Stream>> streams = {std::make_shared<Stream>()};
  std::map<const void*, int, std::greater<>> gpu_of_allocation;
  Work during_capture;
  cudaError_t crash = cudaSuccess;
  Statistics statistics = {};
};

// Never destroyed: libraries may call in while the process ends.
Device& TheDevice() {
  static auto* const device = new Device;
  return *device;
}

// DLPack calls the default stream 1, as does cudaStreamLegacy.
Stream& Resolve(cudaStream_t stream) {
  UseCurrentGpu();
  return reinterpret_cast<uintptr_t>(stream) > 1 ? *stream
                                                 : *TheDevice().streams[0];
}

bool IsOn(const Stream& stream, int gpu) {
  return (stream.gpu < 0 ? UseCurrentGpu() : stream.gpu) == gpu;
}

void Drain(Stream& stream) {
  if (stream.queue.empty()) return;
  DeviceMemory::Get().Open();
  stream.RunUpTo(UINT64_MAX);
  DeviceMemory::Get().Close();
}

cudaError_t WaitInCapture(Stream& waiter, const Event& event) {
  Stream& source = *event.stream;
  if (!waiter.capture && source.capture && source.origin == nullptr) {
    waiter.capture.emplace();
    waiter.capture_spoiled = false;
    waiter.capturer = source.capturer;
    waiter.origin = &source;
  } else if (source.origin == &waiter) {
    std::ranges::move(source.capture->nodes,
                      std::back_inserter(waiter.capture->nodes));
    source.capture.reset();
    source.origin = nullptr;
  } else {
    return Refuse(cudaErrorStreamCaptureUnsupported,
                  "only a fork and its join are simulated within a capture");
  }
  return cudaSuccess;
}

bool IsHostAddress(uintptr_t word) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  unsigned char resident = 0;
#ifdef __SANITIZE_ADDRESS__
  // Its shadow lies below this, where two small ints would look like an
  // address.
  constexpr uintptr_t kLowest = uintptr_t{1} << 45;
#else
  constexpr uintptr_t kLowest = uintptr_t{1} << 32;
#endif
  return word >= kLowest && word < (uintptr_t{1} << 48) &&
         mincore(reinterpret_cast<void*>(word / page * page), 1, &resident) ==
             0;
}

}  // namespace

std::unique_lock<std::recursive_mutex> Lock() {
  return std::unique_lock(TheDevice().mutex);
}

cudaError_t Refuse(cudaError_t error, const char* contract) {
  std::fprintf(stderr, "CUDA stand-in: %s\n", contract);
  return error;
}

void Crash(cudaError_t error, const char* cause) {
  if (TheDevice().crash == cudaSuccess)
    TheDevice().crash = Refuse(error, cause);
}

bool BreaksCapture() {
  bool broke = false;
  for (const auto& stream : TheDevice().streams) {
    if (stream->capture && stream->capturer == std::this_thread::get_id())
      broke = stream->capture_spoiled = true;
  }
  return broke;
}

cudaError_t RefuseInCapture() {
  return Refuse(cudaErrorStreamCaptureUnsupported,
                "this call is not allowed during a capture");
}

Statistics& Counts() { return TheDevice().statistics; }

void DuringNextCapture(Work action) {
  TheDevice().during_capture = std::move(action);
}

bool IsCapturing(cudaStream_t stream) {
  return Resolve(stream).capture.has_value();
}

cudaError_t Enqueue(cudaStream_t stream, Work work) {
  // A device also works while the host goes on queueing.
  constexpr size_t kLongestQueue = 4096;
  Stream& target = Resolve(stream);
  if (!IsOn(target, UseCurrentGpu()))
    return Refuse(cudaErrorInvalidResourceHandle,
                  "the stream is not of the current GPU");
  if (target.capture) {
    if (target.capture_spoiled) return cudaErrorStreamCaptureInvalidated;
    target.capture->nodes.push_back(std::move(work));
    return cudaSuccess;
  }
  if (target.queue.size() == kLongestQueue) Drain(target);
  target.queue.push_back(std::move(work));
  return cudaSuccess;
}

Statistics GetStatistics() {
  const auto lock = Lock();
  TheDevice().statistics.bytes_allocated =
      DeviceMemory::Get().bytes_allocated();
  return TheDevice().statistics;
}

void ResetDevice() {
  const auto lock = Lock();
  TheDevice().crash = cudaSuccess;
  ForgetGpus();
}

cudaError_t cudaDeviceSynchronize() {
  const auto lock = Lock();
  bool spoiled = false;
  for (const auto& stream : TheDevice().streams) {
    if (stream->capture) spoiled = stream->capture_spoiled = true;
  }
  if (spoiled) return RefuseInCapture();
  for (const auto& stream : TheDevice().streams) Drain(*stream);
  return TheDevice().crash;
}

cudaError_t cudaGetLastError() {
  const auto lock = Lock();
  return TheDevice().crash;
}

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorNoDevice) return "the stand-in has no device";
  if (error == cudaErrorInitializationError) return "initialization error";
  return error == cudaSuccess ? "no error"
                              : "the stand-in found a broken contract";
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  const auto lock = Lock();
  if (BreaksCapture()) return RefuseInCapture();
  *memory = DeviceMemory::Get().Allocate(bytes);
  if (*memory == nullptr) return cudaErrorMemoryAllocation;
  TheDevice().gpu_of_allocation[*memory] = UseCurrentGpu();
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  const auto lock = Lock();
  if (BreaksCapture()) return RefuseInCapture();
  UseCurrentGpu();
  if (memory == nullptr) return cudaSuccess;
  TheDevice().gpu_of_allocation.erase(memory);
  for (const auto& stream : TheDevice().streams) Drain(*stream);
  return DeviceMemory::Get().Free(memory)
             ? cudaSuccess
             : Refuse(cudaErrorInvalidValue, "freeing what was not allocated");
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes,
                                     const void* address) {
  const auto lock = Lock();
  UseCurrentGpu();
  *attributes = {cudaMemoryTypeUnregistered, 0};
  if (DeviceMemory::Get().Holds(address, 1)) {
    *attributes = {cudaMemoryTypeDevice,
                   TheDevice().gpu_of_allocation.lower_bound(address)->second};
  }
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const auto lock = Lock();
  if (flags != cudaStreamNonBlocking)
    return Refuse(cudaErrorInvalidValue,
                  "only non-blocking streams are simulated");
  *stream = TheDevice().streams.emplace_back(std::make_shared<Stream>()).get();
  (*stream)->gpu = UseCurrentGpu();
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto lock = Lock();
  Drain(*stream);
  std::erase(TheDevice().streams, stream->shared_from_this());
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto lock = Lock();
  if (BreaksCapture()) return RefuseInCapture();
  ++TheDevice().statistics.waits;
  Resolve(stream).unawaited = false;
  Drain(Resolve(stream));
  return TheDevice().crash;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                unsigned /*flags*/) {
  const auto lock = Lock();
  if (event->stream == nullptr) return cudaSuccess;
  if (event->captured) return WaitInCapture(Resolve(stream), *event);
  if (IsCapturing(stream)) {
    BreaksCapture();
    return RefuseInCapture();
  }
  return Enqueue(stream, [recorded = *event] {
    recorded.stream->RunUpTo(recorded.position);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new Event;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = Lock();
  Stream& source = Resolve(stream);
  if (!IsOn(source, event->gpu))
    return Refuse(cudaErrorInvalidResourceHandle,
                  "an event and its stream are of different GPUs");
  source.unawaited = false;
  *event = {event->gpu, source.shared_from_this(),
            source.done + source.queue.size(), source.capture.has_value()};
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream,
                                   cudaStreamCaptureMode /*mode*/) {
  auto lock = Lock();
  if (stream == nullptr || stream->capture)
    return Refuse(cudaErrorStreamCaptureUnsupported,
                  "capturing the default stream, or twice");
  stream->capture.emplace();
  stream->capturer = std::this_thread::get_id();
  stream->capture_spoiled = false;
  const Work action = std::exchange(TheDevice().during_capture, nullptr);
  lock.unlock();
  if (action) action();
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                  cudaStreamCaptureStatus* status) {
  const auto lock = Lock();
  *status = IsCapturing(stream) ? cudaStreamCaptureStatusActive
                                : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto lock = Lock();
  std::optional<Graph> captured =
      std::exchange(Resolve(stream).capture, std::nullopt);
  *graph = nullptr;
  for (const auto& other : TheDevice().streams) {
    if (stream == nullptr || other->origin != stream) continue;
    other->capture.reset();
    other->origin = nullptr;
    return Refuse(cudaErrorStreamCaptureInvalidated,
                  "a stream did not join the capture again");
  }
  if (!captured || Resolve(stream).capture_spoiled)
    return cudaErrorStreamCaptureInvalidated;
  *graph = new Graph(std::move(*captured));
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable,
                                          cudaGraph_t graph,
                                          uint64_t /*flags*/) {
  *executable = new ExecutableGraph{std::make_shared<const Graph>(*graph)};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const auto lock = Lock();
  ++TheDevice().statistics.graph_launches;
  return Enqueue(stream, [graph = executable->graph] {
    for (const Work& node : graph->nodes) node();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  UseCurrentGpu();
  delete executable;
  return cudaSuccess;
}

cudaError_t LaunchKernel(KernelLaunch launch,
                         std::span<const std::byte> argument,
                         cudaStream_t stream) {
  const auto lock = Lock();
  if (launch.grid.x == 0 || launch.grid.x > INT32_MAX || launch.block.x == 0 ||
      launch.block.x > 1024) {
    return Refuse(cudaErrorInvalidConfiguration,
                  "an empty or oversized grid or block");
  }
  if (Capability() < 75) return cudaErrorNoKernelImageForDevice;
  if (launch.shared_bytes > kSharedWithoutAsking) {
    return Refuse(cudaErrorInvalidValue,
                  "more shared memory than the kernel asked for");
  }
  std::vector<const void*> pointers;
  for (size_t i = 0; i + sizeof(void*) <= argument.size(); i += sizeof(void*)) {
    const void* word = nullptr;
    std::memcpy(&word, &argument[i], sizeof(word));
    if (DeviceMemory::Get().InRange(word)) {
      pointers.push_back(word);
    } else if (IsHostAddress(reinterpret_cast<uintptr_t>(word))) {
      return Refuse(cudaErrorIllegalAddress,
                    "a kernel was given a host pointer");
    }
  }
  if (!IsCapturing(stream)) ++TheDevice().statistics.kernel_launches;
  if (std::ranges::any_of(TheDevice().streams, [&](const auto& other) {
        return other.get() != stream && other->unawaited;
      })) {
    ++TheDevice().statistics.overlapping_launches;
  }
  Resolve(stream).unawaited = true;
  return Enqueue(
      stream, [launch = std::move(launch), pointers = std::move(pointers)] {
        if (!std::ranges::all_of(pointers, [](const void* pointer) {
              return DeviceMemory::Get().Holds(pointer, 0);
            })) {
          return Crash(cudaErrorIllegalAddress,
                       "a kernel was given memory that is not allocated");
        }
        if (TheDevice().crash == cudaSuccess) RunGrid(launch);
      });
}

}  // namespace cuda_stand_in
