// Finds layers that may run at once, as the two directions of one do.

#ifndef RNNVM_VM_RUN_PAIRING_H_
#define RNNVM_VM_RUN_PAIRING_H_

#include <cstddef>

#include "vm/run/machine.h"

namespace rnnvm::vm {

// The last op is a fused layer. If only copies lie between it and an
// independent layer of its sizes, offers both to the back end as one op, and
// raises `scratch_bytes` to what that needs. False, with `error` set, if the
// back end fails.
bool PairLayers(Machine& machine, size_t& scratch_bytes, Error& error);

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_RUN_PAIRING_H_
