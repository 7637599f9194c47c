// Threads, and what they need to go on working in the child of a fork().

#ifndef RNNVM_PLATFORM_THREADS_H_
#define RNNVM_PLATFORM_THREADS_H_

#include <atomic>
#include <cstdint>
#include <mutex>

#include "platform/target.h"

namespace rnnvm::platform {

// The cores that this process may keep busy, under its affinity mask and the
// CPU quota of its container. 1 in a build without threads.
int UsableCores();

// Unlike std::thread, it leaves signals to the host's own threads, and a forked
// child may drop it.
class Thread {
 public:
  // False if the system refuses. Otherwise the object must stay until Join().
  bool Start(void (*function)(void*), void* argument);
  void Join() const;

 private:
#if RNNVM_THREADS
  void (*function_)(void*) = nullptr;
  void* argument_ = nullptr;
  uintptr_t handle_ = 0;
#endif
};

// Sleeps until `word` no longer holds `value`, and Wake is called for it.
void WaitWhile(const std::atomic<int32_t>& word, int32_t value);
void Wake(std::atomic<int32_t>& word);

// Tells the processor that this thread is spinning.
void Pause();

// Incremented in the child of a fork, which has lost all other threads.
uint64_t ForkCount();

#if RNNVM_THREADS && RNNVM_POSIX
// A fork waits until no thread holds one, so the child finds it unlocked and
// its data whole. A thread that holds one must not lock or make another.
class Mutex : public std::mutex {
 public:
  Mutex();
  ~Mutex();

 private:
  friend struct ForkHandlers;

  // A list of all of them, which needs no allocation.
  Mutex* previous_ = nullptr;
  Mutex* next_ = nullptr;
};
#elif RNNVM_POSIX || RNNVM_WINDOWS || defined(__wasm__)
// A host may have threads of its own even if the runtime starts none.
using Mutex = std::mutex;
#else
struct Mutex {
  void lock() {}
  void unlock() {}
};
#endif

}  // namespace rnnvm::platform

#endif  // RNNVM_PLATFORM_THREADS_H_
