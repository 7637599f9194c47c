#include "kernels/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <ctime>
#include <thread>
#include <vector>

#if RNNVM_THREADS

namespace rnnvm::kernels::cpu {
namespace {

TEST(ThreadPoolTest, RunsEachPartOnceEvenWithTooFewCores) {
  const auto pool = ThreadPool::Create(4 * platform::UsableCores());
  ASSERT_NE(pool, nullptr);
  std::vector<int> runs(pool->threads());
  for (int round = 1; round <= 2000; ++round) {
    pool->Run(pool->threads(), [&](int part) { ++runs[part]; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), round));
  }
}

TEST(ThreadPoolTest, IdleWorkersSleepAndWakeAgain) {
  const auto pool = ThreadPool::Create(2);
  ASSERT_NE(pool, nullptr);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
#if !RNNVM_WINDOWS  // Its clock() is no CPU time.
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
#endif

  // The caller cannot take part 1 back while it waits for it in part 0.
  std::atomic<int32_t> worked = 0;
  std::thread::id worker;
  pool->Run(2, [&](int part) {
    if (part == 0) return platform::WaitWhile(worked, 0);
    worker = std::this_thread::get_id();
    worked = 1;
    platform::Wake(worked);
  });
  EXPECT_NE(worker, std::this_thread::get_id());
}

}  // namespace
}  // namespace rnnvm::kernels::cpu

#endif
