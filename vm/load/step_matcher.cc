// Checks that the block of a Recurrence holds exactly the steps that it
// describes.

#include <algorithm>
#include <array>
#include <cstring>

#include "schema/operands.h"
#include "schema/recurrence_steps.h"
#include "vm/load/verifier.h"

namespace rnnvm::vm {
namespace {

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
    const View& x = program_.views[slots_[recurrence::kX]];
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
      const int step = program_.views[first.tensors[matmul::kA]].index;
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
    for (const auto& expected : recurrence::StepOf(
             layer_.ints[cell::kKind], slots_[recurrence::kProjection] >= 0)) {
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
    return (actual.scalars.empty() || slots_[recurrence::kLengths] < 0 ||
            actual.scalars[0] == step) &&
           std::ranges::equal(actual.ints, layer_.ints) &&
           std::memcmp(actual.floats.data(), layer_.floats.data(),
                       layer_.floats.size_bytes()) == 0;
  }

  bool MatchesOperand(int operand, int slot, int step) {
    int& expected = slots_[slot];
    if (operand < 0) {
      return expected < 0 &&
             (slot < recurrence::kGx || slot == recurrence::kAbsent);
    }
    const View& view = program_.views[operand];
    if (expected < 0) {
      if (slot < recurrence::kGx || slot == recurrence::kAbsent ||
          program_.registers[view.reg].first_use < first_) {
        return false;
      }
      const bool is_taken = std::ranges::any_of(slots_, [&](int other) {
        return other >= 0 && program_.views[other].reg == view.reg;
      });
      expected = operand;
      return !is_taken;
    }
    if (slot != recurrence::kX && slot != recurrence::kY)
      return operand == expected;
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
  std::array<int, recurrence::kAbsent + 1> slots_ = {};
};

}  // namespace

bool DescribesItsSteps(const Program& program, int index) {
  return StepMatcher(program, index).Matches();
}

}  // namespace rnnvm::vm
