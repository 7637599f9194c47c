// The command's output files and standard streams.

#ifndef RNNVM_PLATFORM_HOST_OUTPUT_H_
#define RNNVM_PLATFORM_HOST_OUTPUT_H_

#include <string>
#include <string_view>
#include <system_error>

namespace rnnvm::platform {

// Writes a file completely or not at all, and follows symbolic links. A regular
// file is replaced and keeps its mode, and a failure keeps its contents. A
// device, a pipe or an open descriptor such as /dev/stdout is appended to.
std::error_code WriteWholeFile(const std::string& path, std::string_view bytes);

// Whether a write failed for want of room on the disk, or within a limit.
bool LacksRoom(std::error_code error);

// Whether `path` is the file, pipe or terminal that standard output goes to.
bool IsStandardOutput(const std::string& path);

bool StandardErrorIsTerminal();

// Keeps Windows from changing the line ends of standard input and output.
void UseBinaryStandardStreams();

}  // namespace rnnvm::platform

#endif  // RNNVM_PLATFORM_HOST_OUTPUT_H_
