#include "kernels/cpu/fork.h"

#include <pthread.h>

namespace rnnvm::kernels::cpu {
namespace {

constinit std::mutex list_mutex;
ForkSafeMutex* first_mutex = nullptr;
uint64_t fork_count = 0;  // Written only while the child has one thread.

}  // namespace

struct ForkHandlers {
  static void LockAll() {
    list_mutex.lock();
    for (ForkSafeMutex* at = first_mutex; at != nullptr; at = at->next_)
      at->lock();
  }

  static void UnlockAll() {
    for (ForkSafeMutex* at = first_mutex; at != nullptr; at = at->next_)
      at->unlock();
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

ForkSafeMutex::ForkSafeMutex() {
  const std::lock_guard lock(list_mutex);
  next_ = first_mutex;
  if (next_ != nullptr) next_->previous_ = this;
  first_mutex = this;
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::lock_guard lock(list_mutex);
  (previous_ != nullptr ? previous_->next_ : first_mutex) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

}  // namespace rnnvm::kernels::cpu
