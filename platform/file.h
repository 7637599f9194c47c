// Opens a file by its path, which on Windows is in UTF-8.

#ifndef RNNVM_PLATFORM_FILE_H_
#define RNNVM_PLATFORM_FILE_H_

#include <cstdint>
#include <cstdio>
#include <memory>

namespace rnnvm::platform {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

struct InputFile {
  std::unique_ptr<std::FILE, CloseFile> stream;
  int64_t size = 0;
  const char* problem = "";  // Why `stream` is null.
};

// Refuses all but a regular file, because a pipe or a device may never end.
InputFile OpenRegularFile(const char* path);

}  // namespace rnnvm::platform

#endif  // RNNVM_PLATFORM_FILE_H_
