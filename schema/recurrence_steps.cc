#include "schema/recurrence_steps.h"

namespace rnnvm::recurrence {
namespace {

constexpr StepInstruction kInput = {
    Opcode::kMatMul, {kGx, kX, kW, kInputBias, kAbsent, kWScale}};
constexpr StepInstruction kHidden = {
    Opcode::kMatMul, {kGh, kH, kR, kHiddenBias, kAbsent, kRScale}};
constexpr StepInstruction kAdvance = {Opcode::kAdvance,
                                      {kH, kY, kNext, kLengths}};
constexpr StepInstruction kRnnCell = {Opcode::kRnnCell, {kNext, kGx, kGh}};
constexpr StepInstruction kReset = {Opcode::kGruReset, {kInner, kGx, kGh, kH}};

constexpr StepInstruction Project(int out) {
  return {Opcode::kMatMul,
          {out, kInner, kProjection, kAbsent, kAbsent, kProjectionScale}};
}

constexpr StepInstruction LstmCell(int out) {
  return {Opcode::kLstmCell, {out, kC, kGx, kGh, kPeepholes, kLengths}};
}

constexpr StepInstruction GruCell(int candidate) {
  return {Opcode::kGruCell, {kNext, kGx, kGh, kH, candidate}};
}

constexpr std::array kRnnStep = {kInput, kHidden, kRnnCell, kAdvance};
constexpr std::array kLstmStep = {kInput, kHidden, LstmCell(kNext), kAdvance};
constexpr std::array kProjectedStep = {kInput, kHidden, LstmCell(kInner),
                                       Project(kNext), kAdvance};
constexpr std::array kGruStep = {kInput, kHidden, GruCell(kAbsent), kAdvance};
constexpr std::array kResetBeforeStep = {
    kInput,  kHidden, kReset, Project(kCandidate), GruCell(kCandidate),
    kAdvance};

}  // namespace

std::span<const StepInstruction> StepOf(int64_t kind, bool projects) {
  switch (static_cast<cell::Kind>(kind)) {
    case cell::kRnn:
      return kRnnStep;
    case cell::kLstm:
    case cell::kLstmCoupled:
      if (projects) return kProjectedStep;
      return kLstmStep;
    case cell::kGru:
    case cell::kGruResetBefore:
      if (projects) return kResetBeforeStep;
      return kGruStep;
    case cell::kKindCount:
      break;
  }
  return {};
}

}  // namespace rnnvm::recurrence
