#include "tests/faults/process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <vector>

namespace rnnvm::testing {
namespace {

void Limit(decltype(RLIMIT_AS) resource, rlim_t most) {
  const rlimit limit = {most, most};
  if (most != RLIM_INFINITY && setrlimit(resource, &limit) != 0) _exit(127);
}

// ASan reserves terabytes, and is several times slower.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kLimitsMemory = false;
constexpr rlim_t kSeconds = 200;
#else
constexpr bool kLimitsMemory = true;
constexpr rlim_t kSeconds = 20;
#endif

}  // namespace

Process::Process(Words words, rlim_t file_bytes, rlim_t memory_bytes) {
  words.insert(words.begin(), RNNVM_COMMAND);
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::array<int, 2> ends = {};
  EXPECT_EQ(pipe(ends.data()), 0);
  id_ = fork();
  if (id_ == 0) {
    dup2(ends[1], STDERR_FILENO);
    std::signal(SIGINT, SIG_DFL);  // A shell's background jobs ignore it.
    if (kLimitsMemory) Limit(RLIMIT_AS, memory_bytes);
    Limit(RLIMIT_CPU, kSeconds);
    Limit(RLIMIT_FSIZE, file_bytes);
    execv(arguments[0], arguments.data());
    _exit(127);
  }
  EXPECT_GT(id_, 0);
  close(ends[1]);
  errors_ = ends[0];
}

Process::~Process() { close(errors_); }

bool Process::IsRunning() const {
  siginfo_t ended = {};
  return waitid(P_PID, id_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         ended.si_pid == 0;
}

void Process::Signal(int signal) const {
  if (id_ > 0) kill(id_, signal);
}

Outcome Process::Wait() const {
  Outcome outcome;
  std::array<char, 4096> block;
  for (ssize_t count = 0;
       (count = read(errors_, block.data(), block.size())) > 0;)
    outcome.err.append(block.data(), count);
  int status = 0;
  EXPECT_EQ(waitpid(id_, &status, 0), id_);
  outcome.status =
      WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return outcome;
}

}  // namespace rnnvm::testing
