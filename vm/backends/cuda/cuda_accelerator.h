// The memory, the queue and the graphs of one context on an NVIDIA GPU.

#ifndef RNNVM_VM_BACKENDS_CUDA_CUDA_ACCELERATOR_H_
#define RNNVM_VM_BACKENDS_CUDA_CUDA_ACCELERATOR_H_

#include "kernels/cuda/launcher.h"
#include "vm/backends/accelerator.h"

namespace rnnvm::vm::cuda {

class CudaAccelerator final : public Accelerator {
 public:
  // On the current device. Report() then says whether that worked.
  explicit CudaAccelerator(bool persistent) : launcher_(persistent) {}

  kernels::cuda::Launcher& launcher() { return launcher_; }

  // False, with `error` set, if a CUDA call has failed since the last report.
  bool Report(Error& error);

  std::byte* Allocate(size_t bytes) override { return queue_.Allocate(bytes); }
  void Free(void* memory) override { queue_.Free(memory); }
  void Copy(void* to, const void* from, size_t bytes) override;

  int ordinal() const override { return queue_.device(); }
  std::shared_ptr<std::byte> Share(std::span<const std::byte> bytes,
                                   Error& error) override;
  bool Holds(const void* address) override;
  void Upload(void* to, const void* from, size_t bytes) override;
  void Download(void* to, const void* from, size_t bytes) override;
  void WriteScalar(void* to, int64_t value) override;
  bool Wait(Error& error) override;
  bool WaitForFault(FaultReport& report, Error& error) override;
  bool MayFault() const override { return launcher_.may_fault(); }
  void WaitForStream(void* stream) override;
  bool MakeStreamWait(void* stream, Error& error) override;
  int64_t launches() const override { return queue_.launches(); }
  void BeginRecording() override;
  std::unique_ptr<Recording> EndRecording(Error& error) override;

 private:
  kernels::cuda::Launcher launcher_;
  kernels::cuda::Queue& queue_ = launcher_.queue();
};

}  // namespace rnnvm::vm::cuda

#endif  // RNNVM_VM_BACKENDS_CUDA_CUDA_ACCELERATOR_H_
