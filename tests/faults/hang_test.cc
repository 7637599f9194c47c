// Forks and a shortage of address space end in an answer or an error.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <functional>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "kernels/cpu/blas_loader.h"
#include "kernels/cpu/thread_pool.h"
#include "tests/faults/process.h"
#include "tests/support/model_files.h"
#include "tests/support/programs.h"
#include "vm/backends/weight_cache.h"

namespace rnnvm::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// Whether `body` returns true in a forked child, within some seconds.
bool SucceedsInChild(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(ForkTest, AChildUsesAndFreesAPoolWhileItHasThreadsOfItsOwn) {
  auto pool = kernels::cpu::ThreadPool::Create(2);
  EXPECT_TRUE(SucceedsInChild([&] {
    std::thread(pause).detach();
    std::atomic<int> parts = 0;
    pool->Run(2, [&](int) { ++parts; });
    pool.reset();
    return parts == 2;
  }));
}

TEST(ForkTest, AChildFindsTheWeightsThatAThreadWasPacking) {
  vm::WeightCache cache;
  std::atomic<bool> is_packing = false;
  std::thread packer([&] {
    cache.FindOrAdd({}, 1, [&](std::byte* packed) {
      is_packing = true;
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      *packed = std::byte{7};
    });
  });
  while (!is_packing) std::this_thread::yield();
  EXPECT_TRUE(SucceedsInChild([&] {
    return *cache.FindOrAdd({}, 1, [](std::byte*) {}) == std::byte{7};
  }));
  packer.join();
}

#ifndef __SANITIZE_ADDRESS__

class AddressSpaceTest : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    if (!kernels::cpu::BuiltWithBlas())
      GTEST_SKIP() << "built without OpenBLAS";
  }
};

TEST_F(AddressSpaceTest, ALargeProductRunsOrNamesTheRemedy) {
  constexpr int kSize = 256;
  const std::string model = Write(
      "model.onnx",
      OnnxModel("g (float[N, N] x) => (float[N, N] y) { y = MatMul(x, x) }"));
  const auto filled = [&](const char* name, float value) {
    return Write(
        name, Floats({kSize, kSize}, std::vector<float>(kSize * kSize, value)));
  };
  Words check = {"check",
                 model,
                 filled("x.npy", 1),
                 "--expect",
                 filled("y.npy", kSize),
                 "--threads",
                 "2"};
  for (rlim_t megabytes = 100; megabytes <= 300; megabytes += 25) {
    const Outcome outcome =
        Process(check, RLIM_INFINITY, megabytes << 20).Wait();
    EXPECT_EQ(outcome.status, 0) << megabytes << outcome.err;
  }
  check.insert(check.end(), {"--gemm", "blas"});
  const Outcome starved = Process(check, RLIM_INFINITY, 150 << 20).Wait();
  EXPECT_EQ(starved.status, 1);
  EXPECT_THAT(starved.err,
              AllOf(HasSubstr("address space"), HasSubstr("--gemm packed")));
}

TEST_F(AddressSpaceTest, ThreadsTakeTurnsWithTheOneBufferThatFits) {
  const Program program = test::Compile([](ir::Builder& b) {
    const ir::Value x = b.AddInput("x", DType::kF32, {300, 300});
    b.AddOutput("y", b.MatMul(x, x));
  });
  const test::Tensor ones = {{300, 300}, std::vector<float>(300 * 300, 1)};
  EXPECT_TRUE(SucceedsInChild([&] {
    rnnvm_options options = DefaultOptions();
    options.gemm = RNNVM_GEMM_BLAS;
    std::vector<Context> contexts;
    for (int k = 0; k < 3; ++k)
      contexts.push_back(*program.CreateContext(options));
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t most = pages * getpagesize() + (60 << 20);
    const rlimit limit = {most, most};
    setrlimit(RLIMIT_AS, &limit);
    std::atomic<int> right = 0;
    std::vector<std::jthread> threads;
    for (Context& context : contexts) {
      threads.emplace_back([&] {
        for (int run = 0; run < 50; ++run)
          right += test::Outputs(context, {ones}).at(0).values ==
                   std::vector<float>(300 * 300, 300);
      });
    }
    threads.clear();
    return right == 150;
  }));
}

#endif

}  // namespace
}  // namespace rnnvm::testing
