// The instructions of one time step. The compiler writes them from this table
// and the verifier compares them with it, so a back end can trust a Recurrence
// to describe its body. The table is part of the file format: released files
// hold these steps, so an entry can never change.

#ifndef RNNVM_SCHEMA_RECURRENCE_STEPS_H_
#define RNNVM_SCHEMA_RECURRENCE_STEPS_H_

#include <array>
#include <cstdint>
#include <span>

#include "schema/operands.h"

namespace rnnvm::recurrence {

// A step's operands are those of the Recurrence, of whose kX and kY it sees
// only its own row, and these temporaries of [batch, columns].
enum Temporaries : uint8_t {
  kGx = kTensorCount,
  kGh,
  kNext,
  kInner,  // What kProjection multiplies.
  kCandidate,
  kAbsent
};

struct StepInstruction {
  Opcode opcode;
  std::array<int, 6> operands;  // As many as the opcode takes.
};

// `projects`: an LSTM with a projection, or a GRU that resets its state before
// the hidden product.
std::span<const StepInstruction> StepOf(int64_t kind, bool projects);

}  // namespace rnnvm::recurrence

#endif  // RNNVM_SCHEMA_RECURRENCE_STEPS_H_
