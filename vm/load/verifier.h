// Checks all that does not depend on shapes. The binder checks the rest.

#ifndef RNNVM_VM_LOAD_VERIFIER_H_
#define RNNVM_VM_LOAD_VERIFIER_H_

#include "vm/error.h"
#include "vm/load/program.h"

namespace rnnvm::vm {

// Also fills in the fields of `program` that are marked as the verifier's.
bool Verify(Program& program, Error& error);

// Sets Instruction::obstacle throughout a verified program.
void AnalyzeLoops(Program& program);

// Whether the block of the Recurrence at `index` holds exactly its steps.
bool DescribesItsSteps(const Program& program, int index);

// Reports a broken program, and returns false.
bool Damaged(Error& error, const char* cause);

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_LOAD_VERIFIER_H_
