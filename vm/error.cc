#include "vm/error.h"

#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace rnnvm::vm {

bool Fail(Error& error, rnnvm_status status, const char* format, ...) {
  error.status = status;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(error.message, sizeof error.message, format, arguments);
  va_end(arguments);
  return false;
}

bool Prefix(Error& error, const char* format, ...) {
  const Error cause = error;
  va_list arguments;
  va_start(arguments, format);
  // The prefix gets at most half of the buffer, so a long name cannot push the
  // cause out.
  std::vsnprintf(error.message, sizeof error.message / 2, format, arguments);
  va_end(arguments);
  const size_t used = std::strlen(error.message);
  const size_t kept = strnlen(cause.message, sizeof error.message - used - 1);
  std::memcpy(error.message + used, cause.message, kept);
  error.message[used + kept] = '\0';
  return false;
}

}  // namespace rnnvm::vm
