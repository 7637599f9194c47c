#include "kernels/cpu/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <fstream>
#include <thread>
#include <utility>

#include "kernels/cpu/float_mode.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#include <cassert>
#endif

namespace rnnvm::kernels::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// A waiting thread yields after kSpinTime, in case the other needs its core. An
// idle worker sleeps after kAwakeTime, which outlasts the gaps between kernels.
constexpr auto kSpinTime = std::chrono::microseconds(20);
constexpr auto kAwakeTime = std::chrono::microseconds(300);

// A worker later than kLateTime has been descheduled. The caller then works
// alone for kAloneFactor times the delay, so such waits cost about a tenth of
// the time.
constexpr auto kLateTime = std::chrono::microseconds(500);
constexpr int kAloneFactor = 10;
constexpr auto kLongestAlone = std::chrono::milliseconds(100);

void Pause() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns false if `limit` passes first.
template <typename Condition>
bool Await(const Condition& condition, Clock::duration limit) {
  constexpr int kPollsPerClockRead = 64;
  Clock::time_point start;
  for (bool first = true;; first = false) {
    for (int i = 0; i < kPollsPerClockRead; ++i) {
      if (condition()) return true;
      Pause();
    }
    const Clock::time_point now = Clock::now();
    if (first) start = now;
    if (now - start > limit) return false;
    if (now - start > kSpinTime) std::this_thread::yield();
  }
}

// The quota in whole cores, or 0 if there is none.
int64_t QuotaCores() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0
             ? std::max<int64_t>(1, (quota + period / 2) / period)
             : 0;
}

}  // namespace

int UsableCores() {
  int64_t cores = std::max(1U, std::thread::hardware_concurrency());
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
    cores = CPU_COUNT(&allowed);
  const int64_t quota = QuotaCores();
  return static_cast<int>(quota > 0 ? std::min(cores, quota) : cores);
}

std::unique_ptr<ThreadPool> ThreadPool::Create(int threads) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool);
  // Nothing may throw while the caller's signals are blocked.
  pool->workers_.reserve(threads - 1);
  std::vector<std::unique_ptr<Worker>> waiting(threads - 1);
  for (auto& worker : waiting) worker = std::make_unique<Worker>();
  // Workers inherit this mask, and leave signals to the host's own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (auto& worker : waiting) {
    worker->part = pool->threads();
    if (pthread_create(&worker->thread, nullptr, Serve, worker.get()) != 0)
      break;
    pool->workers_.push_back(std::move(worker));
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return pool->threads() == threads ? std::move(pool) : nullptr;
}

ThreadPool::~ThreadPool() {
  // A forked child reuses the workers' ids for its own threads.
  if (!HasWorkers()) return;
  for (const auto& worker : workers_) {
    worker->state.store(kStopping);
    worker->state.notify_one();
    pthread_join(worker->thread, nullptr);
  }
}

void ThreadPool::RunErased(int parts, const void* task, Function function,
                           Interrupt* interrupt) {
  assert(parts >= 1 && parts <= threads());
  const Clock::time_point start = Clock::now();
  if (start < alone_until_ || !HasWorkers()) {
    for (int part = 0; part < parts; ++part) function(task, part);
    return;
  }
  for (int part = 1; part < parts; ++part) {
    Worker& worker = *workers_[part - 1];
    worker.function = function;
    worker.task = task;
    if (worker.state.exchange(kPosted) == kAsleep) worker.state.notify_one();
  }
  function(task, 0);
  for (int part = 1; part < parts; ++part) {
    std::atomic<State>& state = workers_[part - 1]->state;
    State posted = kPosted;
    if (state.load() == kPosted && state.compare_exchange_strong(posted, kIdle))
      function(task, part);
  }
  const Clock::time_point done = Clock::now();
  for (int part = 1; part < parts; ++part) {
    const std::atomic<State>& state = workers_[part - 1]->state;
    const auto finished = [&] { return state.load() != kWorking; };
    // The parts are of one size, so a worker that has a core is done by then.
    if (Await(finished, done - start + kLateTime)) continue;
    while (!Await(finished, Interrupt::kInterval)) {
      if (interrupt != nullptr) interrupt->Poll();
    }
    const Clock::time_point now = Clock::now();
    alone_until_ = now + std::min<Clock::duration>(kAloneFactor * (now - done),
                                                   kLongestAlone);
  }
}

void* ThreadPool::Serve(void* erased) {
  Worker& worker = *static_cast<Worker*>(erased);
  const ScopedFloatMode mode;  // As the interpreter sets for its own thread.
  for (;;) {
    State seen = kIdle;
    if (!Await([&] { return (seen = worker.state.load()) != kIdle; },
               kAwakeTime)) {
      if (worker.state.compare_exchange_strong(seen, kAsleep))
        worker.state.wait(kAsleep);
    } else if (seen == kStopping) {
      return nullptr;
    } else if (worker.state.compare_exchange_strong(seen, kWorking)) {
      worker.function(worker.task, worker.part);
      worker.state.store(kIdle, std::memory_order_release);
    }
  }
}

}  // namespace rnnvm::kernels::cpu
