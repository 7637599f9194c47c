// What a CUDA kernel's host code uses: launches, scratch memory and fault
// records.

#ifndef RNNVM_KERNELS_CUDA_LAUNCHER_H_
#define RNNVM_KERNELS_CUDA_LAUNCHER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>

#include "kernels/cuda/queue.h"
#include "schema/operands.h"

namespace rnnvm::kernels::cuda {

// The first fault of a run, in device memory. All zero if there is none.
struct FaultRecord {
  int32_t kind = 0;
  int32_t site = 0;
  int64_t value = 0;
  int64_t low = 0;
  int64_t high = 0;
};

struct FaultSink {
  FaultRecord* record = nullptr;
  int32_t site = 0;
};

// A primitive's function is called in two modes. A dry run, at Prepare, has no
// addresses and launches nothing: it counts scratch memory and converts
// constant weights. So one function says both what a kernel needs and what it
// does.
class Launcher {
 public:
  Launcher(int device, bool persistent);
  ~Launcher();

  Queue& queue() { return queue_; }
  // Whether recurrences that fit one block may use the persistent kernel.
  bool persistent() const { return persistent_; }

  void BeginDryRun() { Begin(nullptr, 0, true); }
  // `site` is the instruction that a fault will name.
  void BeginRun(std::byte* scratch, int site) { Begin(scratch, site, false); }
  bool dry_run() const { return dry_run_; }
  size_t scratch_used() const { return scratch_used_; }

  template <typename Argument>
  void Launch(void (*kernel)(Argument), int blocks, int threads,
              size_t shared_bytes, const Argument& argument) {
    if (!dry_run_)
      queue_.Launch(kernel, blocks, threads, shared_bytes, argument);
  }
  void Gemm(const GemmShape& shape, const Matrices& out, const Matrices& a,
            const Matrices& b) {
    if (!dry_run_) queue_.Gemm(shape, out, a, b);
  }

  // A dense f32 tensor in scratch memory, with the sizes of `like`.
  Tensor Scratch(const Tensor& like);

  // A dense f32 copy of a tensor of any float type or i8, with each column
  // times its scale if there are scales. A constant is converted only once.
  Tensor Dense(const Tensor& tensor, const Tensor& scales);

  // Caps the total size of converted constants. Beyond it, Dense fails.
  void LimitConvertedWeights(size_t bytes) { weight_room_ = bytes; }

  FaultSink Faults();
  // Whether any kernel has asked for Faults().
  bool may_fault() const { return may_fault_; }
  // Waits for the queue, and clears the record.
  FaultRecord TakeFault();

 private:
  using Key = std::array<int64_t, 2 * kMaxRank + 5>;

  void Begin(std::byte* scratch, int site, bool dry_run);

  Queue queue_;
  bool persistent_;
  bool dry_run_ = false;
  bool may_fault_ = false;
  int site_ = 0;
  std::byte* scratch_ = nullptr;
  size_t scratch_used_ = 0;
  size_t weight_room_ = SIZE_MAX;
  FaultRecord* fault_ = nullptr;
  std::map<Key, std::byte*> converted_;
};

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_LAUNCHER_H_
