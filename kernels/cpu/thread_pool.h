// A thread pool that runs the parts of a kernel beside the calling thread.

#ifndef RNNVM_KERNELS_CPU_THREAD_POOL_H_
#define RNNVM_KERNELS_CPU_THREAD_POOL_H_

#include <atomic>
#include <chrono>
#include <cstdint>

#include <memory>
#include <vector>

#include "kernels/cpu/interrupt.h"
#include "platform/threads.h"

namespace rnnvm::kernels::cpu {

// Serves one caller at a time. Part i goes to the same worker every time, so
// its data stays in that core's cache. A part that its worker has not begun is
// taken back by the caller, so a worker without a core delays nothing. Workers
// spin briefly after a part, and then sleep. In a forked child, the caller runs
// every part.
class ThreadPool {
 public:
  // Null if the system refuses a thread. `threads` includes the caller.
  static std::unique_ptr<ThreadPool> Create(int threads);

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls task(0) ... task(parts - 1), for parts <= threads(), and waits.
  // Allocates nothing. A long wait polls `interrupt`, for the workers to see.
  template <typename Task>
  void Run(int parts, const Task& task, Interrupt* interrupt = nullptr) {
    RunErased(
        parts, &task,
        [](const void* erased, int part) {
          (*static_cast<const Task*>(erased))(part);
        },
        interrupt);
  }

 private:
  using Function = void (*)(const void* task, int part);
  enum State : int32_t { kIdle, kAsleep, kPosted, kWorking, kStopping };

  // Two cache lines, because processors fetch them in pairs.
  struct alignas(128) Worker {
    std::atomic<int32_t> state = kIdle;
    int part = 0;
    Function function = nullptr;
    const void* task = nullptr;
    platform::Thread thread;
  };

  ThreadPool() = default;
  void RunErased(int parts, const void* task, Function function,
                 Interrupt* interrupt);
  bool HasWorkers() const { return fork_count_ == platform::ForkCount(); }
  static void Serve(void* erased);

  std::vector<std::unique_ptr<Worker>> workers_;
  const uint64_t fork_count_ = platform::ForkCount();
  // Set after a worker lost its core in the middle of a part. The cores are
  // then taken to be busy, and the caller runs every part itself for a while.
  std::chrono::steady_clock::time_point alone_until_;
};

// How a plan is divided among threads.
struct Team {
  template <typename Task>
  void Run(const Task& task, Interrupt* interrupt = nullptr) const {
    parts == 1 ? task(0) : pool->Run(parts, task, interrupt);
  }

  ThreadPool* pool = nullptr;
  int parts = 1;
};

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_THREAD_POOL_H_
