// Runs the threads of a block one at a time, each as far ahead as it can get:
// to its next barrier. The order flips from barrier to barrier, and shared
// memory starts out as NaN, so a missing barrier gives a wrong result.

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "tests/cuda/stand_in/device.h"

inline namespace cuda_stand_in {

dim3 gridDim;
dim3 blockDim;
dim3 blockIdx;
dim3 threadIdx;

namespace {

// A thread that can stop at a barrier.
class Fiber {
 public:
  void Start(const Work& thread) {
    thread_ = &thread;
    finished_ = false;
    getcontext(&context_);
    context_.uc_stack = {.ss_sp = stack_.get(), .ss_size = kStackBytes};
    makecontext(&context_, Main, 0);
  }

  // Runs it up to a barrier or to its end, and returns whether it has ended.
  bool Resume() {
    running = this;
    void* saved = nullptr;
    StartSwitch(&saved, stack_.get(), kStackBytes);
    swapcontext(&scheduler_, &context_);
    FinishSwitch(saved, nullptr, nullptr);
    running = nullptr;
    return finished_;
  }

  void Suspend() {
    void* saved = nullptr;
    StartSwitch(finished_ ? nullptr : &saved, scheduler_stack_,
                scheduler_stack_bytes_);
    swapcontext(&context_, &scheduler_);
    FinishSwitch(saved, &scheduler_stack_, &scheduler_stack_bytes_);
  }

  static inline Fiber* running = nullptr;

 private:
  static constexpr size_t kStackBytes = size_t{128} << 10;

#ifdef __SANITIZE_ADDRESS__
  static constexpr auto StartSwitch = __sanitizer_start_switch_fiber;
  static constexpr auto FinishSwitch = __sanitizer_finish_switch_fiber;
#else
  static void StartSwitch(void** /*saved*/, const void* /*stack*/,
                          size_t /*bytes*/) {}
  static void FinishSwitch(void* /*saved*/, const void** /*stack*/,
                           size_t* /*bytes*/) {}
#endif

  static void Main() {
    Fiber& self = *running;
    FinishSwitch(nullptr, &self.scheduler_stack_, &self.scheduler_stack_bytes_);
    (*self.thread_)();
    self.finished_ = true;
    self.Suspend();
  }

  std::unique_ptr<std::byte[]> stack_ =
      std::make_unique_for_overwrite<std::byte[]>(kStackBytes);
  const Work* thread_ = nullptr;
  bool finished_ = false;
  ucontext_t context_ = {};
  ucontext_t scheduler_ = {};
  const void* scheduler_stack_ = nullptr;
  size_t scheduler_stack_bytes_ = 0;
};

std::byte* shared_memory = nullptr;

void Diverge() {
  Crash(cudaErrorLaunchFailure,
        "only some threads of a block reached a barrier");
}

void RunWithBarriers(const Work& thread, bool backwards) {
  static auto& fibers = *new std::deque<Fiber>;
  const unsigned threads = blockDim.x;
  if (fibers.size() < threads) fibers.resize(threads);
  for (unsigned i = 0; i < threads; ++i) fibers[i].Start(thread);
  for (unsigned ended = 0; ended == 0; backwards = !backwards) {
    for (unsigned i = 0; i < threads; ++i) {
      threadIdx.x = backwards ? threads - 1 - i : i;
      ended += fibers[threadIdx.x].Resume() ? 1 : 0;
    }
    if (ended == 0) ++Counts().barriers;
    if (ended != 0 && ended != threads) Diverge();
  }
}

}  // namespace

void __syncthreads() {
  if (Fiber::running == nullptr)
    return Crash(cudaErrorLaunchFailure,
                 "a barrier in a kernel without shared memory");
  Fiber::running->Suspend();
}

void* SharedMemory() { return shared_memory; }

void RunGrid(const KernelLaunch& launch) {
  static bool backwards = false;
  backwards = !backwards;
  gridDim = launch.grid;
  blockDim = launch.block;
  std::vector<std::byte> shared(launch.shared_bytes);
  shared_memory = shared.data();
  for (unsigned block = 0; block < gridDim.x; ++block) {
    blockIdx.x = backwards ? gridDim.x - 1 - block : block;
    if (!shared.empty()) {
      std::ranges::fill(shared, std::byte{0xFF});
      RunWithBarriers(launch.thread, backwards);
      continue;
    }
    // Switching stacks is slow, and threads that share nothing need not wait.
    for (unsigned i = 0; i < blockDim.x; ++i) {
      threadIdx.x = backwards ? blockDim.x - 1 - i : i;
      launch.thread();
    }
  }
}

}  // namespace cuda_stand_in
