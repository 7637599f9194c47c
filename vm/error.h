// Errors in a fixed buffer, so that reporting one never allocates.

#ifndef RNNVM_VM_ERROR_H_
#define RNNVM_VM_ERROR_H_

#include "platform/builtins.h"
#include "rnnvm/rnnvm.h"

namespace rnnvm::vm {

using Error = rnnvm_error;

// Fills `error` and returns false, for `return Fail(...)`.
[[RNNVM_PRINTF(3, 4), gnu::cold]] bool Fail(Error& error, rnnvm_status status,
                                            const char* format, ...);

// Puts text in front of the message, and returns false.
[[RNNVM_PRINTF(2, 3), gnu::cold]] bool Prefix(Error& error, const char* format,
                                              ...);

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_ERROR_H_
