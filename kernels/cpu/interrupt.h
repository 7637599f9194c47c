// Lets the host stop a long run.

#ifndef RNNVM_KERNELS_CPU_INTERRUPT_H_
#define RNNVM_KERNELS_CPU_INTERRUPT_H_

#include <atomic>
#include <chrono>
#include <thread>

namespace rnnvm::kernels::cpu {

// The stop request of one run. A kernel that sees it stopped returns at once,
// and its results are then undefined.
class Interrupt {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  virtual ~Interrupt() = default;

  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

  // Returns stopped(). Any thread may poll, but only the one that made the
  // object asks the host, once in each kInterval.
  bool Poll();

 private:
  virtual bool HostWantsToStop() = 0;

  const std::thread::id owner_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_question_;
  std::atomic<bool> stopped_ = false;
};

// Polls an Interrupt seldom enough for an inner loop. Each thread has its own.
class InterruptPoller {
 public:
  static constexpr double kFlopsPerPoll = 1 << 22;

  // It never stops if `interrupt` is null.
  explicit InterruptPoller(Interrupt* interrupt) : interrupt_(interrupt) {}

  bool StopsAfter(double flops) {
    if (interrupt_ == nullptr) return false;
    flops_ += flops;
    if (flops_ < kFlopsPerPoll) return interrupt_->stopped();
    flops_ = 0;
    return interrupt_->Poll();
  }

 private:
  Interrupt* interrupt_;
  double flops_ = 0;  // Since the last poll.
};

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_INTERRUPT_H_
