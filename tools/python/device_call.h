// Runs on arrays in a GPU's memory, which come and go through DLPack.

#ifndef RNNVM_TOOLS_PYTHON_DEVICE_CALL_H_
#define RNNVM_TOOLS_PYTHON_DEVICE_CALL_H_

#include <cstdint>

#include "tools/python/session.h"

namespace rnnvm::python {

// `capsules` holds the inputs, ready on `stream`. allocate(shape, dtype) makes
// each result and returns it with its address, and it is written in stream
// order. If `allocate` is None, the results are DLPack arrays that own their
// memory. Those are complete on return, and so ready for any stream.
nb::list RunOnDevice(Session& session, const nb::list& capsules,
                     uintptr_t stream, const nb::object& allocate);

}  // namespace rnnvm::python

#endif  // RNNVM_TOOLS_PYTHON_DEVICE_CALL_H_
