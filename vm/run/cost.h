// How much work a call that follows the shape rules is.

#ifndef RNNVM_VM_RUN_COST_H_
#define RNNVM_VM_RUN_COST_H_

#include <cstdint>

#include "kernels/reference/primitives.h"
#include "schema/opcodes.h"

namespace rnnvm::vm {

// The arithmetic, for profiles.
double CountFlops(schema::Opcode opcode, const kernels::Call& call);

inline constexpr int kWorkPerInstruction = 1024;

// What it takes from the instruction budget. Broadcasts let a tiny file ask for
// any amount of work, so this bounds the time of every back end.
uint64_t BudgetCost(schema::Opcode opcode, const kernels::Call& call);

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_RUN_COST_H_
