#include "platform/threads.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include "gtest/gtest.h"

#if RNNVM_THREADS

namespace rnnvm::platform {
namespace {

using Clock = std::chrono::steady_clock;

TEST(Threads, NoWakeIsLostWhileAThreadFallsAsleep) {
  enum State : int32_t { kWoken, kAsleep, kStopping };
  std::atomic<int32_t> state = kWoken;
  std::thread sleeper([&] {
    for (int32_t seen = kWoken; state.compare_exchange_strong(seen, kAsleep);)
      WaitWhile(state, kAsleep);
  });
  const auto sleeps_again = [&] {
    const auto limit = Clock::now() + std::chrono::seconds(10);
    while (state != kAsleep && Clock::now() < limit) std::this_thread::yield();
    return state == kAsleep;
  };

  // The delays sweep the wake across each step of falling asleep.
  const auto end = Clock::now() + std::chrono::seconds(1);
  for (int round = 0; Clock::now() < end; ++round) {
    if (!sleeps_again()) {
      ADD_FAILURE() << "The wake before round " << round << " was lost.";
      break;
    }
    for (int i = 0; i < round % 512; ++i) Pause();
    state = kWoken;
    Wake(state);
  }
  state = kStopping;
  Wake(state);
  sleeper.join();
}

}  // namespace
}  // namespace rnnvm::platform

#endif
