// Errors in a fixed buffer, so that reporting one never allocates.

#ifndef RNNVM_VM_ERROR_H_
#define RNNVM_VM_ERROR_H_

#include "rnnvm/rnnvm.h"

namespace rnnvm::vm {

using Error = rnnvm_error;

// Fills `error` and returns false, for `return Fail(...)`.
[[gnu::format(printf, 3, 4), gnu::cold]] bool Fail(Error& error,
                                                   rnnvm_status status,
                                                   const char* format, ...);

// Puts text in front of the message, and returns false.
[[gnu::format(printf, 2, 3), gnu::cold]] bool Prefix(Error& error,
                                                     const char* format, ...);

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_ERROR_H_
