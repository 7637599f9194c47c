#include "platform/file.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <string>

#include "platform/win32.h"

namespace rnnvm::platform {

InputFile OpenRegularFile(const char* path) {
#if RNNVM_WINDOWS
  std::wstring wide(std::strlen(path) + 1, L'\0');
  MultiByteToWideChar(CP_UTF8, 0, path, -1, wide.data(),
                      static_cast<int>(wide.size()));
  struct _stat64 status = {};
  const bool exists = _wstat64(wide.c_str(), &status) == 0;
  const auto open = [&] { return _wfopen(wide.c_str(), L"rbN"); };
#else
  struct stat status = {};
  const bool exists = stat(path, &status) == 0;
  const auto open = [&] { return std::fopen(path, "rbe"); };
#endif
  if (exists && (status.st_mode & S_IFMT) != S_IFREG)
    return {.problem = "it is not a regular file"};
  InputFile file = {.size = status.st_size};
  if (exists) file.stream.reset(open());
  if (file.stream == nullptr) file.problem = std::strerror(errno);
  return file;
}

}  // namespace rnnvm::platform
