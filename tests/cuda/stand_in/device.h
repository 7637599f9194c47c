// The state of the simulated device, for the files of the stand-in.

#ifndef RNNVM_TESTS_CUDA_STAND_IN_DEVICE_H_
#define RNNVM_TESTS_CUDA_STAND_IN_DEVICE_H_

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

inline namespace cuda_stand_in {

using Work = std::function<void()>;

// Every function of the interface holds it.
std::unique_lock<std::recursive_mutex> Lock();

// Prints what contract was broken, and returns `error`.
cudaError_t Refuse(cudaError_t error, const char* contract);

// A failure of device code. Every later wait returns it.
void Crash(cudaError_t error, const char* cause);

// Queues work, or adds it to the graph that the stream is capturing.
cudaError_t Enqueue(cudaStream_t stream, Work work);
bool IsCapturing(cudaStream_t stream);
// Spoils the captures of this thread, and returns whether there were any.
bool BreaksCapture();
cudaError_t RefuseInCapture();

// Initialises the thread's current GPU, as almost any call does, and returns
// its number.
int UseCurrentGpu();
void ForgetGpus();
// The compute capability, such as 80.
int Capability();

Statistics& Counts();

// Runs the threads of a kernel.
void RunGrid(const KernelLaunch& launch);

// Device memory. The host can touch it only while it is open.
class DeviceMemory {
 public:
  static DeviceMemory& Get();

  void* Allocate(size_t bytes);
  bool Free(void* memory);
  size_t bytes_allocated() const { return allocated_; }

  bool InRange(const void* address) const;
  // Whether the bytes lie within one live allocation.
  bool Holds(const void* address, size_t bytes) const;

  void Open();
  // Also crashes the device if something wrote next to an allocation.
  void Close();

 private:
  DeviceMemory();
  bool GuardsAreIntact() const;

  std::byte* base_;
  size_t allocated_ = 0;
  size_t mapped_ = 0;
  int opened_ = 0;
  std::map<const std::byte*, size_t> allocations_;
};

}  // namespace cuda_stand_in

#endif  // RNNVM_TESTS_CUDA_STAND_IN_DEVICE_H_
