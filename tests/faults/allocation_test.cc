// Fails each allocation of the runtime in turn. This executable replaces the C
// library's allocator, which operator new uses too.

#include <array>
#include <atomic>
#include <cstddef>

#include "gtest/gtest.h"
#include "tests/support/programs.h"

// The sanitizers replace the same functions.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

namespace {

std::atomic<int> until_failure = -1;
std::atomic<int> live_blocks = 0;

template <typename... Arguments>
void* Allocate(void* (*next)(Arguments...), Arguments... arguments) {
  if (until_failure >= 0 && until_failure-- == 0) return nullptr;
  ++live_blocks;
  return next(arguments...);
}

}  // namespace

// NOLINTBEGIN: these are the C library's names.
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);

void* malloc(size_t size) noexcept { return Allocate(__libc_malloc, size); }
void* calloc(size_t count, size_t size) noexcept {
  return Allocate(__libc_calloc, count, size);
}
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return Allocate(__libc_memalign, alignment, size);
}
void free(void* memory) noexcept {
  live_blocks -= memory != nullptr;
  __libc_free(memory);
}
}
#pragma GCC visibility pop
// NOLINTEND

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Value;

// State, packed weights, a convolution, and a size that depends on data.
void Mixed(Builder& b) {
  const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), b.Size("B"), 8});
  ir::RecurrentLayer layer = Layer(b, cell::kLstm, x, 8);
  layer.initial_h = b.AddState("h", b.Scalar(0.5F), {x.dim(1), 8});
  const ir::RecurrentResult result = b.Recurrence(layer);
  b.SetNextState(layer.initial_h, result.h);
  const Value mixed = b.Conv(b.Transpose(result.y, {1, 2, 0}),
                             Weights(b, {8, 8, 2}, 1), {}, 1, {});
  const Value best = b.TopK(b.Reshape(mixed, {-1}), 0, 1, true).second;
  const Value rows = b.Cast(b.Iota(b.ToExpr(best) + 1), DType::kF32);
  b.AddOutput("y",
              b.MatMul(b.Add(b.Unsqueeze(rows, 1), b.Select(result.h, 0, 0)),
                       Weights(b, {8, 8}, 2)));
}

// Uses all of the API, and repeats a call that fails. It allocates nothing
// itself.
class Journey {
 public:
  Journey(const Program& file, const rnnvm_options& options) {
    Program program;
    Context context;
    Context clone;
    Try([&] { return Take(Program::FromBytes(file.bytes()), program); });
    Try([&] { return Take(program.CreateContext(options), context); });
    Try([&] { return Run(context, 3); });
    Try([&] { return Run(context, 9); });
    Try([&] { return Take(context.Clone(), clone); });
    Try([&] { return clone.Reserve({Shape(RNNVM_F32, {12, 2, 8})}, 4096); });
    Try([&] { return Run(clone, 5); });
    std::array<std::byte, 1024> saved;
    size_t size = 0;
    rnnvm_state_save(clone.get(), saved.data(), saved.size(), &size, nullptr);
    Try([&] { return Take(program.CreateContext(options), context); });
    Try([&] { return context.RestoreState(std::span(saved).first(size)); });
    Try([&] { return Run(context, 4); });
  }

  double total = 0;  // Of all outputs.
  int refusals = 0;
  int surprises = 0;

 private:
  template <typename T>
  static Status Take(Result<T> result, T& value) {
    const Status status = result;
    if (status) value = *std::move(result);
    return status;
  }

  template <typename Call>
  void Try(const Call& call) {
    const Status status = call();
    if (status) return;
    ++refusals;
    // A thread that cannot start is reported as unavailable.
    surprises += status.code() != RNNVM_OUT_OF_MEMORY &&
                 status.code() != RNNVM_UNAVAILABLE;
    surprises += !call().ok();
  }

  Status Run(Context& context, int64_t steps) {
    std::array<float, 9 * 2 * 8> x;
    for (size_t k = 0; k < x.size(); ++k) x[k] = static_cast<float>(k % 5) / 4;
    rnnvm_output output = {};
    const Status status = context.Run(Input(x, {steps, 2, 8}), output);
    for (const float y : Elements<float>(output)) total += y;
    return status;
  }
};

void ExpectEachFailureIsSurvived(const rnnvm_options& options) {
  const Program file = Compile(Mixed);
  const Journey expected(file, options);
  ASSERT_EQ(expected.refusals, 0);
  int refusals = 0;
  for (int allocation = 0;; ++allocation) {
    const int live_before = live_blocks;
    until_failure = allocation;
    const Journey journey(file, options);
    const bool is_past_the_last = until_failure.exchange(-1) >= 0;
    const int leaked = live_blocks - live_before;
    ASSERT_EQ(leaked, 0) << "allocation " << allocation;
    ASSERT_EQ(journey.surprises, 0) << "allocation " << allocation;
    ASSERT_EQ(journey.total, expected.total) << "allocation " << allocation;
    refusals += journey.refusals;
    if (is_past_the_last) break;
  }
  EXPECT_GT(refusals, 50);
}

TEST(FailedAllocation, OnTheCpu) {
  ExpectEachFailureIsSurvived(DefaultOptions());
}

TEST(FailedAllocation, WithThreads) {
  rnnvm_options options = DefaultOptions();
  options.threads = 3;
  ExpectEachFailureIsSurvived(options);
}

TEST(FailedAllocation, OnTheReference) {
  rnnvm_options options = DefaultOptions();
  options.device = RNNVM_DEVICE_REFERENCE;
  ExpectEachFailureIsSurvived(options);
}

}  // namespace
}  // namespace rnnvm::test

#endif
