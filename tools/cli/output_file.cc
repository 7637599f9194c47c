#include "tools/cli/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::cli {
namespace {

// Returns 0 or the error number.
int WriteAndClose(int file, std::string_view bytes) {
  int error = 0;
  while (!bytes.empty() && error == 0) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      error = errno;
    }
  }
  return close(file) != 0 && error == 0 ? errno : error;
}

int WriteDirectly(const std::string& path, std::string_view bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  return file < 0 ? errno : WriteAndClose(file, bytes);
}

// While one exists, signals that would end the process wait, and a limit on the
// size of files makes a write fail instead.
class SignalShelter {
 public:
  SignalShelter() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM})
      sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &mask_);
    struct sigaction ignore = {};
    ignore.sa_handler = SIG_IGN;
    sigaction(SIGXFSZ, &ignore, &on_size_limit_);
  }
  SignalShelter(const SignalShelter&) = delete;
  SignalShelter& operator=(const SignalShelter&) = delete;
  ~SignalShelter() {
    sigaction(SIGXFSZ, &on_size_limit_, nullptr);
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }

 private:
  sigset_t mask_;
  struct sigaction on_size_limit_;
};

int WriteAndRename(const std::string& path, std::string_view bytes) {
  const SignalShelter shelter;
  const std::string draft = absl::StrCat(path, ".", getpid(), ".part");
  const int file =
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return errno;
  int error = WriteAndClose(file, bytes);
  if (error == 0 && rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return error;
}

}  // namespace

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  std::error_code missing;
  const auto status = std::filesystem::status(path, missing);
  int error = 0;
  if (!std::filesystem::exists(status)) {
    error = WriteAndRename(path, bytes);
  } else if (std::filesystem::is_regular_file(status)) {
    // Through any link, so that the link itself stays.
    error = WriteAndRename(std::filesystem::canonical(path, missing), bytes);
  } else {
    error = WriteDirectly(path, bytes);
  }
  if (error == 0) return absl::OkStatus();
  const bool is_full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  return Invalid("cannot write '", path, "': ", std::strerror(error),
                 is_full ? ". Make room, or choose another disk."
                         : ". Choose another path.");
}

}  // namespace rnnvm::cli
