// What the runtime needs to go on working in the child of a fork().

#ifndef RNNVM_KERNELS_CPU_FORK_H_
#define RNNVM_KERNELS_CPU_FORK_H_

#include <cstdint>
#include <mutex>

namespace rnnvm::kernels::cpu {

// Incremented in the child of a fork, which has lost all other threads.
uint64_t ForkCount();

// A fork waits until no thread holds one, so the child finds it unlocked and
// its data whole. A thread that holds one must not lock or make another.
class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();

 private:
  friend struct ForkHandlers;

  // A list of all of them, which needs no allocation.
  ForkSafeMutex* previous_ = nullptr;
  ForkSafeMutex* next_ = nullptr;
};

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_FORK_H_
