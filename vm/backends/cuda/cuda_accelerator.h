// The memory, the queue and the graphs of one context on an NVIDIA GPU.

#ifndef RNNVM_VM_BACKENDS_CUDA_CUDA_ACCELERATOR_H_
#define RNNVM_VM_BACKENDS_CUDA_CUDA_ACCELERATOR_H_

#include "kernels/cuda/launcher.h"
#include "vm/backends/accelerator.h"

namespace rnnvm::vm::cuda {

// Fills `error` with the cause and the remedy, and returns false.
bool FailOnDevice(const kernels::cuda::Queue::Failure& failure, int device,
                  Error& error);

class CudaAccelerator final : public Accelerator {
 public:
  // Report() then says whether the device could be opened.
  CudaAccelerator(int device, bool persistent)
      : launcher_(device, persistent) {}

  kernels::cuda::Launcher& launcher() { return launcher_; }

  // False, with `error` set, if a CUDA call has failed since the last report.
  bool Report(Error& error);

  std::byte* Allocate(size_t bytes) override { return queue_.Allocate(bytes); }
  void Free(void* memory) override { queue_.Free(memory); }
  void Copy(void* to, const void* from, size_t bytes) override;

  int ordinal() const override { return queue_.device(); }
  std::shared_ptr<std::byte> AllocateShared(size_t bytes,
                                            Error& error) override;
  bool Holds(const void* address) override;
  void Upload(void* to, const void* from, size_t bytes) override;
  void Download(void* to, const void* from, size_t bytes) override;
  void QueueDownload(void* to, const void* from, size_t bytes) override;
  void WriteScalar(void* to, int64_t value) override;
  bool Wait(Error& error) override;
  bool WaitForFault(FaultReport& report, Error& error) override;
  bool MayFault() const override { return launcher_.may_fault(); }
  bool CheckStream(void* stream, Error& error) override;
  void WaitForStream(void* stream) override;
  bool MakeStreamWait(void* stream, Error& error) override;
  int64_t launches() const override { return queue_.launches(); }
  bool BeginRecording(Error& error) override;
  std::unique_ptr<Recording> EndRecording() override;

 private:
  kernels::cuda::Launcher launcher_;
  kernels::cuda::Queue& queue_ = launcher_.queue();
};

}  // namespace rnnvm::vm::cuda

#endif  // RNNVM_VM_BACKENDS_CUDA_CUDA_ACCELERATOR_H_
