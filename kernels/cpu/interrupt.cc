#include "kernels/cpu/interrupt.h"

namespace rnnvm::kernels::cpu {

bool Interrupt::Poll() {
  using Clock = std::chrono::steady_clock;
  if (stopped() || std::this_thread::get_id() != owner_) return stopped();
  const Clock::time_point now = Clock::now();
  if (now < next_question_) return false;
  // The first poll only starts the clock, so a short run never asks.
  const bool is_first = next_question_ == Clock::time_point();
  next_question_ = now + kInterval;
  if (!is_first && HostWantsToStop()) stopped_ = true;
  return stopped();
}

}  // namespace rnnvm::kernels::cpu
