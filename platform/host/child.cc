#include "platform/host/child.h"

#include "platform/target.h"

#if RNNVM_POSIX

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>

namespace rnnvm::platform {
namespace {

// A limit that is lower already stays.
void LimitChild(int resource, rlim_t most) {
  const rlimit limit = {most, most};
  rlimit now = {};
  if (getrlimit(resource, &now) == 0 && now.rlim_cur > most)
    setrlimit(resource, &limit);
}

[[noreturn]] void BeChild(
    const ChildLimits& limits, int pipe,
    const std::function<void(std::FILE*)>& send) noexcept {
  // A crash is reported by the parent, and not by the C library or a handler.
  close(STDERR_FILENO);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGINT, SIGALRM})
    std::signal(signal, SIG_DFL);
  rlim_t pages = 0;
  if (std::ifstream("/proc/self/statm") >> pages)
    LimitChild(RLIMIT_AS, pages * sysconf(_SC_PAGESIZE) + limits.more_bytes);
  LimitChild(RLIMIT_CPU, limits.seconds);
  LimitChild(RLIMIT_CORE, 0);
  // Another thread may have held a lock at the fork, and waiting takes no CPU.
  alarm(40 * limits.seconds);
  std::FILE* stream = fdopen(pipe, "wb");
  send(stream);
  std::fflush(stream);
  _exit(0);
}

// A program that another thread starts must not keep its ends open.
bool OpenPipe(std::array<int, 2>& ends) {
#ifdef __APPLE__
  return pipe(ends.data()) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 &&
         fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
#else
  return pipe2(ends.data(), O_CLOEXEC) == 0;
#endif
}

bool ReadFully(int pipe, void* into, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        read(pipe, static_cast<char*>(into) + done, size - done);
    if (count > 0) {
      done += count;
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::error_code RunInChild(
    const ChildLimits& limits, const std::function<void(std::FILE*)>& send,
    const std::function<void(const ReadFromChild&)>& receive) {
  std::array<int, 2> ends = {-1, -1};
  const pid_t child = OpenPipe(ends) ? fork() : -1;
  const std::error_code error(child < 0 ? errno : 0, std::generic_category());
  if (child == 0) {
    close(ends[0]);
    BeChild(limits, ends[1], send);
  }
  close(ends[1]);
  if (child > 0)
    receive([&](void* into, size_t size) {
      return ReadFully(ends[0], into, size);
    });
  close(ends[0]);
  while (child > 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return error;
}

}  // namespace rnnvm::platform

#else

std::error_code rnnvm::platform::RunInChild(
    const ChildLimits& /*limits*/,
    const std::function<void(std::FILE*)>& /*send*/,
    const std::function<void(const ReadFromChild&)>& /*receive*/) {
  return std::make_error_code(std::errc::function_not_supported);
}

#endif
