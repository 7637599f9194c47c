// The verifier's rules for attributes, and for the steps of a Recurrence.

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/reference/primitives.h"
#include "schema/recurrence_steps.h"
#include "vm/load/verifier.h"

namespace rnnvm::vm {
namespace {

namespace cell = kernels::cell;
namespace steps = schema::steps;

static_assert(int{steps::kGx} == int{kernels::recurrence::kTensorCount});

bool Below(int64_t value, size_t limit) {
  return value >= 0 && static_cast<uint64_t>(value) < limit;
}

bool IsActivation(int64_t value) {
  return Below(value, kernels::kActivationNames.size());
}

bool IsPositiveSize(int64_t value) { return value >= 1 && value <= kMaxSize; }

bool IsValidMap(const Instruction& instruction) {
  namespace map = kernels::map;
  const std::span<const int64_t> ints = instruction.ints;
  size_t slots = instruction.tensors.size() - 1;
  if (ints.size() % map::kStepWidth != map::kFirstStep ||
      slots > map::kMaxInputs ||
      ints.size() / map::kStepWidth > map::kMaxSteps ||
      !Below(ints[map::kDomain], kernels::kDomainCount)) {
    return false;
  }
  const auto domain = static_cast<kernels::Domain>(ints[map::kDomain]);
  for (size_t at = map::kFirstStep; at < ints.size();
       at += map::kStepWidth, ++slots) {
    if (!Below(ints[at], kernels::kFunctions.size())) return false;
    const kernels::FunctionInfo& info = kernels::kFunctions[ints[at]];
    if (!(domain == kernels::Domain::kInteger ? info.on_integers
                                              : info.on_floats))
      return false;
    for (int k = 0; k < map::kStepWidth - 1; ++k) {
      const int64_t operand = ints[at + 1 + k];
      const bool valid = info.operands == 0 && k == 0
                             ? domain != kernels::Domain::kFloat ||
                                   Below(operand, instruction.floats.size())
                             : Below(operand, k < info.operands ? slots : 1);
      if (!valid) return false;
    }
  }
  return slots > 0;
}

bool IsValidCell(const Instruction& instruction) {
  const std::span<const int64_t> ints = instruction.ints;
  return Below(ints[cell::kKind], cell::kKindCount) &&
         Below(ints[cell::kReverse], 2) &&
         std::ranges::all_of(ints.subspan(cell::kF), IsActivation) &&
         instruction.floats[cell::kClip] >= 0;
}

// Compares a Recurrence's block with the table of steps.
class StepMatcher {
 public:
  StepMatcher(const Program& program, int index)
      : program_(program), layer_(program.instructions[index]), at_(index + 1) {
    slots_.fill(-1);
    std::ranges::copy(layer_.tensors, slots_.begin());
  }

  bool Matches() {
    first_ = at_;
    while (Current().opcode() == Opcode::kAlloc) ++at_;
    const View& x = program_.views[slots_[steps::kX]];
    if (x.sizes.empty()) return false;
    const int length = x.sizes[0];
    const int64_t reverse = layer_.ints[cell::kReverse];
    if (const Instruction& loop = Current(); loop.opcode() == Opcode::kLoop) {
      ++at_;
      return loop.scalars[1] == length && loop.ints[0] == reverse &&
             MatchesStep(loop.scalars[0]) && at_ == loop.closer &&
             at_ + 1 == layer_.closer;
    }
    if (!program_.IsConstant(length)) return false;
    const int64_t count = program_.constants[length];
    for (int64_t k = 0; k < count; ++k) {
      const Instruction& first = Current();
      if (first.opcode() != Opcode::kMatMul) return false;
      const int step = program_.views[first.tensors[kernels::matmul::kA]].index;
      if (step < 0 || !program_.IsConstant(step) ||
          program_.constants[step] != (reverse != 0 ? count - 1 - k : k) ||
          !MatchesStep(step)) {
        return false;
      }
    }
    return at_ == layer_.closer;
  }

 private:
  const Instruction& Current() const { return program_.instructions[at_]; }

  bool MatchesStep(int step) {
    const int64_t kind = layer_.ints[cell::kKind];
    steps::Cell form =
        cell::IsLstm(kind) ? steps::Cell::kLstm : steps::Cell::kGru;
    if (kind == cell::kRnn) form = steps::Cell::kRnn;
    for (const auto& expected :
         steps::StepOf(form, slots_[steps::kSecond] >= 0)) {
      const Instruction& actual = Current();
      if (actual.opcode() != expected.opcode ||
          !MatchesAttributes(actual, step)) {
        return false;
      }
      for (size_t k = 0; k < actual.tensors.size(); ++k) {
        if (!MatchesOperand(actual.tensors[k], expected.operands[k], step)) {
          return false;
        }
      }
      ++at_;
    }
    return true;
  }

  bool MatchesAttributes(const Instruction& actual, int step) const {
    if (actual.opcode() == Opcode::kMatMul) return actual.ints[0] == 0;
    // Without lengths the step's number has no effect.
    return (actual.scalars.empty() || slots_[steps::kLengths] < 0 ||
            actual.scalars[0] == step) &&
           std::ranges::equal(actual.ints, layer_.ints) &&
           std::memcmp(actual.floats.data(), layer_.floats.data(),
                       layer_.floats.size_bytes()) == 0;
  }

  bool MatchesOperand(int operand, steps::Slot slot, int step) {
    int& expected = slots_[slot];
    if (operand < 0) {
      return expected < 0 && (slot < steps::kGx || slot == steps::kAbsent);
    }
    const View& view = program_.views[operand];
    if (expected < 0) {
      if (slot < steps::kGx || slot == steps::kAbsent ||
          program_.registers[view.reg].first_use < first_) {
        return false;
      }
      const bool is_taken = std::ranges::any_of(slots_, [&](int other) {
        return other >= 0 && program_.views[other].reg == view.reg;
      });
      expected = operand;
      return !is_taken;
    }
    if (slot != steps::kX && slot != steps::kY) return operand == expected;
    const View& whole = program_.views[expected];
    return whole.index < 0 && view.index == step && view.reg == whole.reg &&
           view.offset == whole.offset &&
           std::ranges::equal(view.sizes, whole.sizes) &&
           std::ranges::equal(view.strides, whole.strides);
  }

  const Program& program_;
  const Instruction& layer_;
  int at_;
  int first_ = 0;
  std::array<int, steps::kAbsent + 1> slots_ = {};
};

}  // namespace

bool HasValidAttributes(const Instruction& instruction) {
  const schema::OpcodeInfo& info = *instruction.info;
  const std::span<const int64_t> ints = instruction.ints;
  if (info.opcode == Opcode::kMap) return IsValidMap(instruction);
  if (ints.size() != info.ints || instruction.floats.size() != info.floats) {
    return false;
  }
  switch (info.opcode) {
    case Opcode::kLoop:
    case Opcode::kTopK:
    case Opcode::kSoftmax:
      return Below(ints[0], 2);
    case Opcode::kMatMul:
      return IsActivation(ints[kernels::matmul::kActivation]);
    case Opcode::kConv:
    case Opcode::kConvTranspose:
      return IsActivation(ints[kernels::conv::kActivation]) &&
             IsPositiveSize(ints[kernels::conv::kGroups]);
    case Opcode::kPool:
      return Below(ints[kernels::pool::kKind], kernels::pool::kKindCount) &&
             std::ranges::all_of(ints.subspan(kernels::pool::kHeight),
                                 IsPositiveSize);
    case Opcode::kReduce:
      return Below(ints[0], kernels::reduce::kKindCount);
    case Opcode::kScatter:
    case Opcode::kScatterElements:
      return Below(ints[0], kernels::scatter::kModeCount);
    case Opcode::kRecurrence:
    case Opcode::kRnnCell:
    case Opcode::kLstmCell:
    case Opcode::kGruReset:
    case Opcode::kGruCell:
    case Opcode::kAdvance:
      return IsValidCell(instruction);
    default:
      return true;
  }
}

bool DescribesItsSteps(const Program& program, int index) {
  return StepMatcher(program, index).Matches();
}

}  // namespace rnnvm::vm
