#include "kernels/cpu/thread_pool.h"

#include <algorithm>
#include <cassert>
#include <chrono>
#include <thread>
#include <utility>

#include "platform/float_mode.h"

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

// Returns false if `limit` passes first.
template <typename Condition>
bool Await(const Condition& condition, Clock::duration limit) {
  constexpr int kPollsPerClockRead = 64;
  Clock::time_point start;
  for (bool first = true;; first = false) {
    for (int i = 0; i < kPollsPerClockRead; ++i) {
      if (condition()) return true;
      platform::Pause();
    }
    const Clock::time_point now = Clock::now();
    if (first) start = now;
    if (now - start > limit) return false;
    if (now - start > kSpinTime) std::this_thread::yield();
  }
}

}  // namespace

std::unique_ptr<ThreadPool> ThreadPool::Create(int threads) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool);
  // Nothing may throw between starting a worker and listing it.
  pool->workers_.reserve(threads - 1);
  while (pool->threads() < threads) {
    auto worker = std::make_unique<Worker>();
    worker->part = pool->threads();
    if (!worker->thread.Start(Serve, worker.get())) return nullptr;
    pool->workers_.push_back(std::move(worker));
  }
  return pool;
}

ThreadPool::~ThreadPool() {
  // A forked child reuses the workers' ids for its own threads.
  if (!HasWorkers()) return;
  for (const auto& worker : workers_) {
    worker->state.store(kStopping);
    platform::Wake(worker->state);
    worker->thread.Join();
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
    if (worker.state.exchange(kPosted) == kAsleep) platform::Wake(worker.state);
  }
  function(task, 0);
  for (int part = 1; part < parts; ++part) {
    std::atomic<int32_t>& state = workers_[part - 1]->state;
    int32_t posted = kPosted;
    if (state.load() == kPosted && state.compare_exchange_strong(posted, kIdle))
      function(task, part);
  }
  const Clock::time_point done = Clock::now();
  for (int part = 1; part < parts; ++part) {
    const std::atomic<int32_t>& state = workers_[part - 1]->state;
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

void ThreadPool::Serve(void* erased) {
  Worker& worker = *static_cast<Worker*>(erased);
  const platform::ScopedFloatMode
      mode;  // As the interpreter sets for its own thread.
  for (;;) {
    int32_t seen = kIdle;
    if (!Await([&] { return (seen = worker.state.load()) != kIdle; },
               kAwakeTime)) {
      if (worker.state.compare_exchange_strong(seen, kAsleep))
        platform::WaitWhile(worker.state, kAsleep);
    } else if (seen == kStopping) {
      return;
    } else if (worker.state.compare_exchange_strong(seen, kWorking)) {
      worker.function(worker.task, worker.part);
      worker.state.store(kIdle, std::memory_order_release);
    }
  }
}

}  // namespace rnnvm::kernels::cpu
