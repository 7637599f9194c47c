#include "platform/threads.h"

#if RNNVM_THREADS

#include <algorithm>
#include <bit>
#include <csignal>
#include <fstream>
#include <thread>

#include "platform/win32.h"

#if RNNVM_WINDOWS
#include <process.h>
#else
#include <pthread.h>
#include <sched.h>
#endif
#if RNNVM_X86_64
#include <xmmintrin.h>
#endif

namespace rnnvm::platform {

int UsableCores() {
  int64_t cores = std::max(1U, std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
    cores = CPU_COUNT(&allowed);
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0)
    cores = std::clamp<int64_t>((quota + period / 2) / period, 1, cores);
#endif
  return static_cast<int>(cores);
}

#if RNNVM_WINDOWS && defined(__GLIBCXX__)

// MinGW's atomic wait tests the word before it locks, so it can miss a wake.
// WaitOnAddress would need one more library in every static link.
namespace {

// Several words share a group, so a wake rouses all, and each tests its own.
struct Sleepers {
  SRWLOCK lock = SRWLOCK_INIT;
  CONDITION_VARIABLE woken = CONDITION_VARIABLE_INIT;
};

Sleepers& SleepersOn(const std::atomic<int32_t>& word) {
  constexpr uintptr_t kGroups = 61;  // A prime spreads aligned addresses.
  static constinit Sleepers groups[kGroups];
  return groups[reinterpret_cast<uintptr_t>(&word) % kGroups];
}

}  // namespace

void WaitWhile(const std::atomic<int32_t>& word, int32_t value) {
  auto& [lock, woken] = SleepersOn(word);
  AcquireSRWLockExclusive(&lock);
  while (word.load() == value)
    SleepConditionVariableSRW(&woken, &lock, INFINITE, 0);
  ReleaseSRWLockExclusive(&lock);
}

void Wake(std::atomic<int32_t>& word) {
  auto& [lock, woken] = SleepersOn(word);
  // A thread that saw the old value holds the lock until it sleeps.
  AcquireSRWLockExclusive(&lock);
  ReleaseSRWLockExclusive(&lock);
  WakeAllConditionVariable(&woken);
}

#else

void WaitWhile(const std::atomic<int32_t>& word, int32_t value) {
  word.wait(value);
}

void Wake(std::atomic<int32_t>& word) { word.notify_one(); }

#endif

void Pause() {
#if RNNVM_X86_64
  _mm_pause();
#elif RNNVM_WINDOWS
  YieldProcessor();
#elif RNNVM_ARM64 || (defined(__ARM_ARCH) && __ARM_ARCH >= 7)
  asm volatile("yield");
#endif
}

#if RNNVM_WINDOWS

bool Thread::Start(void (*function)(void*), void* argument) {
  function_ = function;
  argument_ = argument;
  struct Entry {
    static unsigned __stdcall Run(void* erased) {
      const Thread& self = *static_cast<Thread*>(erased);
      self.function_(self.argument_);
      return 0;
    }
  };
  handle_ = _beginthreadex(nullptr, 0, Entry::Run, this, 0, nullptr);
  return handle_ != 0;
}

void Thread::Join() const {
  WaitForSingleObject(std::bit_cast<HANDLE>(handle_), INFINITE);
  CloseHandle(std::bit_cast<HANDLE>(handle_));
}

uint64_t ForkCount() { return 0; }

#else

bool Thread::Start(void (*function)(void*), void* argument) {
  function_ = function;
  argument_ = argument;
  const auto run = [](void* erased) -> void* {
    const Thread& self = *static_cast<Thread*>(erased);
    self.function_(self.argument_);
    return nullptr;
  };
  // The new thread inherits this mask.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread = {};
  const bool has_started = pthread_create(&thread, nullptr, run, this) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  handle_ = std::bit_cast<uintptr_t>(thread);
  return has_started;
}

void Thread::Join() const {
  pthread_join(std::bit_cast<pthread_t>(handle_), nullptr);
}

namespace {

constinit std::mutex list_mutex;
Mutex* first_mutex = nullptr;
uint64_t fork_count = 0;  // Written only while the child has one thread.

}  // namespace

struct ForkHandlers {
  static void LockAll() {
    list_mutex.lock();
    for (Mutex* at = first_mutex; at != nullptr; at = at->next_) at->lock();
  }

  static void UnlockAll() {
    for (Mutex* at = first_mutex; at != nullptr; at = at->next_) at->unlock();
    list_mutex.unlock();
  }

  static void StartChild() {
    ++fork_count;
    UnlockAll();
  }
};

[[maybe_unused]] const int kRegistered = pthread_atfork(
    ForkHandlers::LockAll, ForkHandlers::UnlockAll, ForkHandlers::StartChild);

uint64_t ForkCount() { return fork_count; }

Mutex::Mutex() {
  const std::lock_guard lock(list_mutex);
  next_ = first_mutex;
  if (next_ != nullptr) next_->previous_ = this;
  first_mutex = this;
}

Mutex::~Mutex() {
  const std::lock_guard lock(list_mutex);
  (previous_ != nullptr ? previous_->next_ : first_mutex) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

#endif

}  // namespace rnnvm::platform

#else

// No thread starts, so nothing waits.
namespace rnnvm::platform {

int UsableCores() { return 1; }
bool Thread::Start(void (* /*function*/)(void*), void* /*argument*/) {
  return false;
}
void Thread::Join() const {}
void WaitWhile(const std::atomic<int32_t>& /*word*/, int32_t /*value*/) {}
void Wake(std::atomic<int32_t>& /*word*/) {}
void Pause() {}
uint64_t ForkCount() { return 0; }

}  // namespace rnnvm::platform

#endif
