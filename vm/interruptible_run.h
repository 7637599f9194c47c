// A run that its host can stop or discard, for the Python package. This is not
// part of the public API.

#ifndef RNNVM_VM_INTERRUPTIBLE_RUN_H_
#define RNNVM_VM_INTERRUPTIBLE_RUN_H_

#include <optional>
#include <span>

#include "kernels/cpu/interrupt.h"
#include "rnnvm/rnnvm.h"

namespace rnnvm::vm {

using kernels::cpu::Interrupt;

// rnnvm_run, or with a `stream` rnnvm_run_on_device, except that the state
// stays as it was until CommitState. A run that is stopped fails.
rnnvm_status RunInterruptibly(rnnvm_context& context,
                              std::span<const rnnvm_input> inputs,
                              std::span<rnnvm_output> outputs,
                              std::optional<void*> stream, Interrupt& interrupt,
                              rnnvm_error& error);

// For a context whose last use was a RunInterruptibly that succeeded.
void CommitState(rnnvm_context& context);

// For copying a run's outputs before it is committed. Null on the CPU.
class Accelerator;
Accelerator* AcceleratorOf(rnnvm_context& context);

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_INTERRUPTIBLE_RUN_H_
