// Runs on arrays in a GPU's memory, which come and go through DLPack.

#ifndef RNNVM_TOOLS_PYTHON_DEVICE_CALL_H_
#define RNNVM_TOOLS_PYTHON_DEVICE_CALL_H_

#include <cstdint>

#include "tools/python/session.h"

namespace rnnvm::python {

// `capsules` holds the inputs, ready on `stream`. The results are views of the
// context's memory, which its next call overwrites.
nb::list RunOnDevice(Session& session, const nb::list& capsules,
                     uintptr_t stream);

}  // namespace rnnvm::python

#endif  // RNNVM_TOOLS_PYTHON_DEVICE_CALL_H_
