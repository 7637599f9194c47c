// After a reserve, a context allocates nothing, takes no lock and makes no
// system call. This executable replaces the C library's allocator and locks to
// count their use, and has the kernel kill it on any system call.

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstddef>

#include "compiler/import/common/fourier.h"
#include "compiler/import/common/shape_ops.h"
#include "tests/support/programs.h"

// The sanitizers replace the same functions, and make system calls of their
// own.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

namespace {

volatile int intercepted = 0;

template <typename Result, typename... Arguments>
Result Forward(Result (*next)(Arguments...), Arguments... arguments) {
  intercepted = intercepted + 1;
  return next(arguments...);
}

template <typename Lock>
int ForwardLock(const char* name, Lock* lock) {
  return Forward(reinterpret_cast<int (*)(Lock*)>(dlsym(RTLD_NEXT, name)),
                 lock);
}

}  // namespace

// NOLINTBEGIN: these are the C library's names.
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);

void* malloc(size_t size) noexcept { return Forward(__libc_malloc, size); }
void* calloc(size_t count, size_t size) noexcept {
  return Forward(__libc_calloc, count, size);
}
void* realloc(void* old, size_t size) noexcept {
  return Forward(__libc_realloc, old, size);
}
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return Forward(__libc_memalign, alignment, size);
}
void free(void* memory) noexcept {
  if (memory != nullptr) Forward(__libc_free, memory);
}
int pthread_mutex_lock(pthread_mutex_t* lock) noexcept {
  return ForwardLock("pthread_mutex_lock", lock);
}
int pthread_rwlock_rdlock(pthread_rwlock_t* lock) noexcept {
  return ForwardLock("pthread_rwlock_rdlock", lock);
}
}
#pragma GCC visibility pop
// NOLINTEND

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Value;
using testing::ExitedWithCode;

enum Outcome : uint8_t { kClean, kWrongStatus, kIntercepted, kNoFilter };

// Ends the process with the outcome of `body`, which returns whether its calls
// gave the expected statuses.
[[noreturn]] void RunWatched(const std::function<bool()>& body) {
  std::array<sock_filter, 4> rules = {
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)}};
  const sock_fprog filter = {rules.size(), rules.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
    _exit(kNoFilter);
  }
  intercepted = 0;
  const bool as_expected = body();
  if (intercepted != 0) _exit(kIntercepted);
  _exit(as_expected ? kClean : kWrongStatus);
}

// Tokens [T, B] through an embedding, a causal convolution, a GRU and a loop.
void Streaming(Builder& b) {
  const Value tokens =
      b.AddInput("tokens", DType::kI64, {b.Size("T"), b.Size("B")});
  const Value x =
      b.Transpose(b.Gather(Weights(b, {10, 24}, 1), tokens, 0), {1, 2, 0});
  const Value mixed =
      b.Conv(x, Weights(b, {24, 24, 3}, 2), {}, 1, {.pads_begin = {2}});
  const Value y =
      b.Recurrence(Layer(b, cell::kGru, b.Transpose(mixed, {2, 0, 1}), 40)).y;
  b.AddOutput("y", b.Loop(y.dim(0), 1, {b.Full({y.dim(1), 40}, 0)},
                          [&](const Expr& t, const ir::Values& in) {
                            const Value sum =
                                b.Add(b.MatMul(in[0], Weights(b, {40, 40}, 3)),
                                      b.Select(y, 0, t));
                            const Value next =
                                b.Normalize(sum, -1, 1e-5F, {}, {});
                            return ir::LoopStep{1, {next}, {next}};
                          })
                       .stacked[0]);
}

// A product whose number of rows comes from the data, in one arm of a branch.
void Decoder(Builder& b) {
  const Expr count = b.ToExpr(b.AddInput("count", DType::kI64, {}));
  const Value rows = b.Unsqueeze(b.Cast(b.Iota(count), DType::kF32), 1);
  b.AddOutput("y",
              b.If(
                  Less(count, 5), [&] { return ir::Values{rows}; },
                  [&] {
                    return ir::Values{b.MatMul(rows, Weights(b, {1, 8}, 1))};
                  })[0]);
}

TEST(RealTime, TheWatchSeesAnAllocationALockAndASystemCall) {
  EXPECT_EXIT(RunWatched([] { return !RandomTensor({4}, 1).values.empty(); }),
              ExitedWithCode(kIntercepted), "");
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  EXPECT_EXIT(RunWatched([&] { return pthread_mutex_lock(&mutex) == 0; }),
              ExitedWithCode(kIntercepted), "");
  EXPECT_EXIT(RunWatched([] { return getppid() > 0; }),
              testing::KilledBySignal(SIGSYS), "");
}

TEST(RealTime, ShapesChangeStateMovesAndErrorsReturn) {
  Context context = ContextOf(Compile(Streaming, {.stream = true}));
  ASSERT_TRUE(context.Reserve({Shape(RNNVM_I64, {64, 8})}));
  std::vector<int64_t> tokens(4096 * 8, 3);
  std::vector<std::byte> saved(1 << 16);
  const auto run = [&](int64_t steps, int64_t batch) {
    rnnvm_output output = {};
    return context.Run(Input(tokens, {steps, batch}), output).code();
  };
  EXPECT_EXIT(
      RunWatched([&] {
        bool ok = true;
        for (const int64_t batch : {1, 8, 3}) {
          context.ResetState();
          for (int64_t steps = 0; steps <= 64; ++steps)
            ok &= run(steps, batch) == RNNVM_OK;
        }
        size_t size = 0;
        ok &= rnnvm_state_save_row(context.get(), 1, saved.data(), saved.size(),
                                   &size, nullptr) == RNNVM_OK;
        ok &= context.RestoreRow(2, std::span(saved).first(size)).ok() &&
              context.ResetRow(1).ok();
        ok &= rnnvm_state_save(context.get(), saved.data(), saved.size(), &size,
                               nullptr) == RNNVM_OK;
        ok &= context.RestoreState(std::span(saved).first(size)).ok();
        ok &= run(4, 2) == RNNVM_INVALID_INPUT &&
              run(4096, 3) == RNNVM_LIMIT_EXCEEDED;
        tokens[0] = 10;
        return ok && run(4, 3) == RNNVM_INVALID_INPUT;
      }),
      ExitedWithCode(kClean), "");
}

TEST(RealTime, RaggedRowsAreSelectedReadAndSet) {
  for (const bool ragged : {false, true}) {
    const Program program =
        Compile(Streaming, {.stream = true, .ragged = ragged});
    Context context = ContextOf(program);
    const std::vector<int64_t> tokens(4 * 8, 3);
    std::array<int64_t, 8> lengths = {4, 0, 1, 2, 3, 4, 0, 2};
    const auto inputs = [&](int64_t batch) {
      return std::array{Input(tokens, {4, batch}), Input(lengths, {batch})};
    };
    ASSERT_TRUE(context.Reserve(
        std::span<const rnnvm_input>(inputs(8)).first(program.input_count())));
    const auto run = [&](int64_t batch) {
      rnnvm_output output = {};
      return context
          .Run(std::span<const rnnvm_input>(inputs(batch))
                   .first(program.input_count()),
               {&output, 1})
          .ok();
    };
    std::vector<float> room(1024);
    const std::vector<int64_t> too_many(4096, -1);
    const auto get_and_set = [&](const char* name, bool resets) {
      rnnvm_output value = Output(room);
      if (!context.GetState(name, value)) return false;
      if (resets) context.ResetState();
      return context.SetState(name, Input(room, ShapeOf(value))).ok();
    };
    EXPECT_EXIT(
        RunWatched([&] {
          bool ok = context.SelectRows({-1, -1}) && run(2) &&
                    context.SelectRows({1, -1, 1, 0, 0, -1, -1, 1}) && run(8) &&
                    context.SelectRows({7, 2, 2}) && run(3);
          for (size_t k = 0; k < program.state_count(); ++k)
            ok &= get_and_set(program.state(k)->name, false) &&
                  get_and_set(program.state(k)->name, true) && run(3);
          ok &= !context.SelectRows({3}) && !context.SelectRows(too_many) &&
                !get_and_set("absent", false) &&
                !context.SetState(program.state(0)->name, Input(room, {1}));
          lengths[1] = 5;
          return ok && run(3) != ragged;
        }),
        ExitedWithCode(kClean), "");
  }
}

// A centred STFT of samples [B, T], a GRU's mask, and the way back.
void Denoiser(Builder& b) {
  constexpr int kSize = 128;
  constexpr int kHop = 32;
  const Value x = b.AddInput("x", DType::kF32, {b.Size("B"), b.Size("T")});
  const Value padded = compiler::PadFromSelf(
      b, x, {0, kSize / 2}, {0, kSize / 2}, compiler::PadMode::kReflect);
  compiler::FourierOptions options = {.one_sided = true,
                                      .window = Weights(b, {kSize}, 1)};
  const auto [real, imaginary] = compiler::Fourier(
      b, {compiler::Frames(b, padded, 1, kSize, kHop)}, 2, kSize, options);
  const Value mask = b.MoveAxis(
      b.Recurrence(Layer(b, cell::kGru, b.MoveAxis(real, 1, 0), kSize / 2 + 1))
          .y,
      0, 1);
  options.inverse = true;
  const Value frames =
      compiler::Fourier(b, {b.Mul(real, mask), b.Mul(imaginary, mask)}, 2,
                        kSize, options)
          .real;
  b.AddOutput("y", b.Slice(compiler::OverlapAdd(b, frames, kHop), 1, kSize / 2,
                           -kSize / 2));
}

TEST(RealTime, AStreamingStftWarmsUpAndRuns) {
  Context context =
      ContextOf(Compile(Denoiser, {.stream = true, .delay = 128}));
  ASSERT_TRUE(context.Reserve({Shape(RNNVM_F32, {2, 512})}));
  const std::vector<float> samples(2 * 512, 0.5F);
  const auto run = [&](int64_t length) {
    rnnvm_output output = {};
    return context.Run(Input(samples, {2, length}), output).code();
  };
  EXPECT_EXIT(RunWatched([&] {
                bool ok = true;
                for (int64_t length = 0; length <= 512; length += 32)
                  ok &= run(length) == RNNVM_OK && run(512) == RNNVM_OK &&
                        context.ResetRow(1).ok();
                return ok && run(33) == RNNVM_INVALID_INPUT;
              }),
              ExitedWithCode(kClean), "");
}

TEST(RealTime, AProductWithoutWeightsStaysOffOpenBlas) {
  Context context = ContextOf(Compile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {256, 256});
    b.AddOutput("y", b.MatMul(x, x));
  }));
  ASSERT_TRUE(context.Reserve({Shape(RNNVM_F32, {256, 256})}));
  const std::vector<float> x(256 * 256);
  rnnvm_output output = {};
  EXPECT_EXIT(RunWatched([&] {
                return context.Run(Input(x, {256, 256}), output).ok();
              }),
              ExitedWithCode(kClean), "");
}

TEST(RealTime, AShorterInputTakesABranchThatNeedsMoreMemory) {
  Context context = ContextOf(Compile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), 4});
    const auto wide = [&] {
      const Value hidden = b.MatMul(x, Weights(b, {4, 4096}, 1));
      return ir::Values{
          b.MatMul(b.Softmax(hidden, 1, false), Weights(b, {4096, 4}, 2))};
    };
    b.AddOutput(
        "y", b.If(Less(x.dim(0), 23), wide, [&] { return ir::Values{x}; })[0]);
  }));
  ASSERT_TRUE(context.Reserve({Shape(RNNVM_F32, {64, 4})}));
  const std::vector<float> x(64 * 4);
  EXPECT_EXIT(RunWatched([&] {
                bool ok = true;
                rnnvm_output output = {};
                for (int64_t steps = 64; steps >= 0; --steps)
                  ok &= context.Run(Input(x, {steps, 4}), output).ok();
                return ok;
              }),
              ExitedWithCode(kClean), "");
}

TEST(RealTime, SizesThatDependOnData) {
  Context context = ContextOf(Compile(Decoder));
  ASSERT_TRUE(context.Reserve({Shape(RNNVM_I64, {})}, 800));
  const auto run = [&](int64_t count) {
    rnnvm_output output = {};
    return context.Run(Input(std::array{count}, {}), output).code();
  };
  EXPECT_EXIT(RunWatched([&] {
                return run(2) == RNNVM_OK && run(100) == RNNVM_OK &&
                       run(101) == RNNVM_LIMIT_EXCEEDED;
              }),
              ExitedWithCode(kClean), "");
}

}  // namespace
}  // namespace rnnvm::test

#endif
