#include "platform/host/output.h"

#include <fcntl.h>

#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <tuple>

#include "platform/target.h"

#if RNNVM_WINDOWS
#include <io.h>
#else
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace rnnvm::platform {
namespace {

namespace fs = std::filesystem;

fs::path DraftBeside(const fs::path& path, unsigned owner, unsigned attempt) {
  return path.parent_path() / ("rnnvm." + std::to_string(owner) + "." +
                               std::to_string(attempt) + ".part");
}

}  // namespace

bool LacksRoom(std::error_code error) {
#ifdef EDQUOT
  if (error.value() == EDQUOT) return true;
#endif
  return error == std::errc::no_space_on_device ||
         error == std::errc::file_too_large;
}

#if RNNVM_WINDOWS

std::error_code WriteWholeFile(const std::string& path,
                               std::string_view bytes) {
  const auto write = [&](const fs::path& to) {
    errno = EIO;
    std::ofstream file(to, std::ios::binary);
    file << bytes;
    file.close();
    return std::error_code(file ? 0 : errno, std::generic_category());
  };
  std::error_code error;
  if (fs::is_other(path, error)) return write(path);
  const fs::path target = fs::weakly_canonical(path, error);
  if (error) return error;
  std::random_device random;
  const fs::path draft = DraftBeside(target, random(), random());
  error = write(draft);
  if (!error) fs::rename(draft, target, error);
  if (std::error_code ignored; error) fs::remove(draft, ignored);
  return error;
}

bool IsStandardOutput(const std::string& /*path*/) { return false; }

bool StandardErrorIsTerminal() { return _isatty(_fileno(stderr)) != 0; }

void UseBinaryStandardStreams() {
  for (std::FILE* stream : {stdin, stdout})
    _setmode(_fileno(stream), _O_BINARY);
}

#else

namespace {

// Each function here that returns an int returns 0 or the error number.

int WriteAll(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

int Close(int file, int earlier_error) {
  return close(file) != 0 && earlier_error == 0 ? errno : earlier_error;
}

int Append(const fs::path& path, std::string_view bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  return file < 0 ? errno : Close(file, WriteAll(file, bytes));
}

bool IsOpenAs(const std::string& path, int descriptor) {
  struct stat named = {};
  struct stat opened = {};
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

// Whether `path` is like /dev/fd/3 or /proc/1/fd/3.
bool NamesDescriptor(const fs::path& path) {
  std::error_code error;
  const fs::path folder = fs::canonical(path.parent_path(), error);
  return folder == "/dev/fd" ||
         (folder.filename() == "fd" && folder.string().starts_with("/proc/"));
}

// Unlike fs::canonical, it follows a link to a file that does not exist yet,
// and stops at a descriptor.
fs::path FollowLinks(fs::path path) {
  constexpr int kMostLinks = 64;  // A longer chain fails when it is opened.
  for (int links = 0; links < kMostLinks && !NamesDescriptor(path); ++links) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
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

int CopyOwnerAndMode(const struct stat& from, int file) {
  // Only root may give a file away, but others can keep its group.
  if (fchown(file, from.st_uid, from.st_gid) != 0)
    std::ignore = fchown(file, geteuid(), from.st_gid);
  // Some file systems have no modes, and say so.
  const bool is_done = fchmod(file, from.st_mode & 07777) == 0 ||
                       errno == EPERM || errno == ENOTSUP || errno == ENOSYS;
  return is_done ? 0 : errno;
}

// Writes a draft beside `path` and renames it. `old` describes the file that it
// replaces, or is null.
int Replace(const fs::path& path, const struct stat* old,
            std::string_view bytes) {
  // A rename would ignore the file's write protection.
  if (old != nullptr && access(path.c_str(), W_OK) != 0) return errno;
  const SignalShelter shelter;
  fs::path draft;
  int file = -1;
  for (int attempt = 0; file < 0; ++attempt) {
    draft = DraftBeside(path, getpid(), attempt);
    file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                old != nullptr ? 0600 : 0666);
    if (file < 0 && errno != EEXIST) return errno;
  }
  int error = WriteAll(file, bytes);
  if (error == 0 && old != nullptr) error = CopyOwnerAndMode(*old, file);
  error = Close(file, error);
  if (error == 0 && rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return error;
}

int Write(const std::string& path, std::string_view bytes) {
  // Through the descriptor, whose position the shell and other writers share.
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (IsOpenAs(path, stream)) return WriteAll(stream, bytes);
  }
  const fs::path target = FollowLinks(path);
  if (NamesDescriptor(target)) {
    const std::string name = target.filename();
    int descriptor = -1;
    std::from_chars(name.data(), name.data() + name.size(), descriptor);
    return IsOpenAs(target, descriptor) ? WriteAll(descriptor, bytes)
                                        : Append(target, bytes);
  }
  struct stat old = {};
  // By the given path, so that the system may refuse to follow a link.
  if (stat(path.c_str(), &old) != 0)
    return errno == ENOENT ? Replace(target, nullptr, bytes) : errno;
  return S_ISREG(old.st_mode) ? Replace(target, &old, bytes)
                              : Append(target, bytes);
}

}  // namespace

std::error_code WriteWholeFile(const std::string& path,
                               std::string_view bytes) {
  return {Write(path, bytes), std::generic_category()};
}

bool IsStandardOutput(const std::string& path) {
  return IsOpenAs(path, STDOUT_FILENO);
}

bool StandardErrorIsTerminal() { return isatty(STDERR_FILENO) != 0; }

void UseBinaryStandardStreams() {}

#endif

}  // namespace rnnvm::platform
