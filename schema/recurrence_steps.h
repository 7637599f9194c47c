// The instructions of one time step. The compiler writes them from this table
// and the verifier compares them with it, so a back end can trust a Recurrence
// to describe its body.

#ifndef RNNVM_SCHEMA_RECURRENCE_STEPS_H_
#define RNNVM_SCHEMA_RECURRENCE_STEPS_H_

#include <array>
#include <cstdint>
#include <span>

#include "schema/opcodes.h"

namespace rnnvm::schema::steps {

enum Slot : uint8_t {
  // The operands of the Recurrence. A step sees only its own row of kY and kX.
  kH,
  kC,
  kY,
  kX,
  kW,
  kR,
  kSecond,
  kInputBias,
  kHiddenBias,
  kPeepholes,
  kLengths,
  kWScale,
  kRScale,
  kSecondScale,
  // Temporaries of [batch, columns].
  kGx,
  kGh,
  kNext,
  kInner,  // What `second` multiplies.
  kCandidate,
  kAbsent
};

struct StepInstruction {
  Opcode opcode;
  std::array<Slot, 6> operands;  // As many as the opcode takes.
};

enum class Cell : uint8_t { kRnn, kLstm, kGru };

// `has_second`: an LSTM with a projection, or a GRU that resets its state
// before the hidden product.
std::span<const StepInstruction> StepOf(Cell cell, bool has_second);

}  // namespace rnnvm::schema::steps

#endif  // RNNVM_SCHEMA_RECURRENCE_STEPS_H_
