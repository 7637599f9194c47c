#include "schema/recurrence_steps.h"

namespace rnnvm::schema::steps {
namespace {

using Step = StepInstruction;

constexpr Step kInput = {Opcode::kMatMul,
                         {kGx, kX, kW, kInputBias, kAbsent, kWScale}};
constexpr Step kHidden = {Opcode::kMatMul,
                          {kGh, kH, kR, kHiddenBias, kAbsent, kRScale}};
constexpr Step kAdvance = {Opcode::kAdvance, {kH, kY, kNext, kLengths}};

constexpr Step SecondProduct(Slot out) {
  return {Opcode::kMatMul,
          {out, kInner, kSecond, kAbsent, kAbsent, kSecondScale}};
}

constexpr Step LstmCell(Slot out) {
  return {Opcode::kLstmCell, {out, kC, kGx, kGh, kPeepholes, kLengths}};
}

constexpr Step GruCell(Slot candidate) {
  return {Opcode::kGruCell, {kNext, kGx, kGh, kH, candidate}};
}

constexpr std::array kRnnStep = {
    kInput, kHidden, Step{Opcode::kRnnCell, {kNext, kGx, kGh}}, kAdvance};
constexpr std::array kLstmStep = {kInput, kHidden, LstmCell(kNext), kAdvance};
constexpr std::array kProjectedStep = {kInput, kHidden, LstmCell(kInner),
                                       SecondProduct(kNext), kAdvance};
constexpr std::array kGruStep = {kInput, kHidden, GruCell(kAbsent), kAdvance};
constexpr std::array kResetBeforeStep = {
    kInput,
    kHidden,
    Step{Opcode::kGruReset, {kInner, kGx, kGh, kH}},
    SecondProduct(kCandidate),
    GruCell(kCandidate),
    kAdvance};

}  // namespace

std::span<const StepInstruction> StepOf(Cell cell, bool has_second) {
  if (cell == Cell::kRnn) return kRnnStep;
  if (cell == Cell::kLstm && has_second) return kProjectedStep;
  if (cell == Cell::kLstm) return kLstmStep;
  if (has_second) return kResetBeforeStep;
  return kGruStep;
}

}  // namespace rnnvm::schema::steps
