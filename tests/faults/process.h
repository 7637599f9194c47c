// The rnnvm command in a process of its own, with limits.

#ifndef RNNVM_TESTS_FAULTS_PROCESS_H_
#define RNNVM_TESTS_FAULTS_PROCESS_H_

#include <sys/resource.h>
#include <sys/types.h>

#include <string>

#include "tests/support/command_test_base.h"

namespace rnnvm::testing {

class Process {
 public:
  // It gets 20 seconds of processor time, `memory_bytes` of address space, and
  // room for `file_bytes` in each file.
  explicit Process(Words words, rlim_t file_bytes = RLIM_INFINITY,
                   rlim_t memory_bytes = 1'000'000'000);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  bool IsRunning() const;
  void Signal(int signal) const;
  // The status is 128 plus the signal that ended it, as in a shell.
  Outcome Wait() const;

 private:
  pid_t id_ = 0;
  int errors_ = -1;
};

}  // namespace rnnvm::testing

#endif  // RNNVM_TESTS_FAULTS_PROCESS_H_
