#include "vm/load/verifier.h"

#include <algorithm>
#include <vector>

namespace rnnvm::vm {
namespace {

template <typename Table>
bool Indexes(int index, const Table& table) {
  return index >= 0 && index < table.size();
}

// Each scalar and register is defined once, and is usable from there to the end
// of that block.
class Verifier {
 public:
  explicit Verifier(Program& program) : program_(program) {}

  // The first fault, or null.
  const char* Run() {
    const size_t most =
        program_.preset_scalars() + program_.instructions.size();
    if (program_.scalar_count < program_.preset_scalars() ||
        program_.scalar_count > most) {
      return "its number of scalars is wrong";
    }
    scalar_block_.assign(program_.scalar_count, kNever);
    std::fill_n(scalar_block_.begin(), program_.preset_scalars(), kTop);
    is_variable_.resize(program_.scalar_count);
    register_block_.assign(program_.registers.size(), kNever);
    for (size_t reg = 0; reg < program_.registers.size(); ++reg) {
      const Storage storage = program_.registers[reg].storage;
      if (storage == Storage::kWeight || storage == Storage::kInput) {
        register_block_[reg] = kTop;
      }
    }
    if (!CheckInputs()) return "an input is malformed";
    for (at_ = 0; at_ < program_.instructions.size(); ++at_) {
      if (const char* fault = CheckInstruction()) return fault;
    }
    if (!open_.empty()) return "a block has no end";
    return CheckResults() ? nullptr : "an output or a state is malformed";
  }

  int position() const { return at_; }

 private:
  // A block is identified by the index of the instruction that opens it.
  static constexpr int kNever = -2;
  static constexpr int kTop = -1;

  int block() const { return open_.empty() ? kTop : open_.back(); }
  Opcode OpenerOf(int block) const {
    return program_.instructions[block].opcode();
  }
  bool IsOpen(int block) const {
    return block == kTop ||
           (block >= 0 && program_.instructions[block].closer < 0);
  }
  bool HasScalar(int scalar) const {
    return Indexes(scalar, scalar_block_) && IsOpen(scalar_block_[scalar]);
  }
  bool HasScalars(std::span<const int32_t> scalars) const {
    return std::ranges::all_of(scalars, [&](int s) { return HasScalar(s); });
  }

  // Each register of the signature belongs to one port.
  bool Claim(int reg, Storage storage) {
    if (!Indexes(reg, program_.registers) || claimed_[reg]) return false;
    claimed_[reg] = true;
    return program_.registers[reg].storage == storage &&
           register_block_[reg] == kTop;
  }

  bool CheckInputs() {
    claimed_.resize(program_.registers.size());
    std::vector<bool> bound(program_.preset_scalars());
    std::fill_n(bound.begin(), program_.constants.size(), true);
    for (const Port& input : program_.inputs) {
      if (!Claim(input.reg, Storage::kInput) || !HasScalars(input.sizes)) {
        return false;
      }
      for (const int size : input.sizes) bound[size] = true;
    }
    return std::ranges::count(bound, false) == 0;
  }

  bool CheckResults() {
    for (const Port& output : program_.outputs) {
      if (!Claim(output.reg, Storage::kOutput) || !HasScalars(output.sizes)) {
        return false;
      }
    }
    for (const State& state : program_.states) {
      if (!Claim(state.current.reg, Storage::kState) ||
          !Claim(state.next, Storage::kNextState) ||
          !HasScalars(state.current.sizes) ||
          !Indexes(state.initial, program_.registers) ||
          (state.slides && program_.format_version < 2) ||
          (!state.settled.empty() &&
           (state.settled.size() != 2 || state.current.info.rank != 0)) ||
          state.batch_axis < -1 ||
          state.batch_axis >= state.current.info.rank) {
        return false;
      }
      const Register& initial = program_.registers[state.initial];
      if (initial.storage != Storage::kWeight ||
          initial.dtype != program_.registers[state.current.reg].dtype ||
          initial.dtype != program_.registers[state.next].dtype) {
        return false;
      }
    }
    for (size_t reg = 0; reg < claimed_.size(); ++reg) {
      const Storage storage = program_.registers[reg].storage;
      if (!claimed_[reg] && storage != Storage::kTemporary &&
          storage != Storage::kWeight) {
        return false;
      }
    }
    return true;
  }

  // A register that a loop uses, but that was allocated before it, stays live
  // to the end of the loop.
  bool UseRegister(int64_t index) {
    if (index < 0 || index >= register_block_.size() ||
        !IsOpen(register_block_[index])) {
      return false;
    }
    Register& reg = program_.registers[index];
    reg.last_use = std::max(reg.last_use, at_);
    for (size_t depth = 0; depth < open_.size(); ++depth) {
      const Opcode opener = OpenerOf(open_[depth]);
      if (open_[depth] < reg.first_use ||
          (opener != Opcode::kLoop && opener != Opcode::kRecurrence)) {
        continue;
      }
      held_[depth].push_back(static_cast<int>(index));
      break;
    }
    return true;
  }

  bool CheckTensor(int index, char role) {
    if (index == -1) return role == 'W' || role == 'U' || role == 'R';
    if (!Indexes(index, program_.views)) return false;
    const View& view = program_.views[index];
    const bool has_index = view.index != -1;
    if (view.sizes.size() != view.strides.size() ||
        view.sizes.size() > kMaxRank || !HasScalar(view.offset) ||
        !HasScalars(view.sizes) || !HasScalars(view.strides) ||
        (has_index && (view.sizes.empty() || !HasScalar(view.index))) ||
        !UseRegister(view.reg)) {
      return false;
    }
    const Storage storage = program_.registers[view.reg].storage;
    return role == 'r' || role == 'R' || storage == Storage::kTemporary ||
           storage == Storage::kOutput || storage == Storage::kNextState;
  }

  const char* CheckInstruction() {
    const Instruction& instruction = program_.instructions[at_];
    const schema::Record& info = instruction.record();
    const auto tensors = static_cast<int>(instruction.tensors.size());
    const auto scalars = static_cast<int>(instruction.scalars.size());
    if (std::max(tensors, scalars) > kMaxOperands ||
        !schema::FitsPattern(info.tensors, tensors) ||
        !schema::FitsPattern(info.scalars, scalars)) {
      return "it has the wrong number of operands";
    }
    const auto has_count = [](int wanted, size_t count) {
      return wanted == schema::kAnyCount || wanted == count;
    };
    if (!has_count(info.ints, instruction.ints.size()) ||
        !has_count(info.floats, instruction.floats.size()) ||
        !info.has_valid_attributes({instruction.ints, instruction.floats,
                                    instruction.tensors.size(),
                                    program_.format_version})) {
      return "an attribute is invalid";
    }
    for (int k = 0; k < tensors; ++k) {
      if (!CheckTensor(instruction.tensors[k],
                       schema::RoleAt(info.tensors, k))) {
        return "a tensor operand is invalid, undefined or read-only";
      }
    }
    for (int k = 0; k < scalars; ++k) {
      const int scalar = instruction.scalars[k];
      const char role = schema::RoleAt(info.scalars, k);
      const bool valid =
          role == 'd'
              ? Indexes(scalar, scalar_block_) &&
                    scalar_block_[scalar] == kNever
              : HasScalar(scalar) && (role == 'r' || is_variable_[scalar]);
      if (!valid) return "a scalar operand is invalid or undefined";
    }
    if (const char* fault = CheckControl(instruction)) return fault;
    if (info.scalars[0] == 'd') {
      scalar_block_[instruction.scalars[0]] = block();
      is_variable_[instruction.scalars[0]] =
          instruction.opcode() == Opcode::kVariable;
    }
    return nullptr;
  }

  const char* Open() {
    open_.push_back(at_);
    held_.emplace_back();
    return open_.size() <= kMaxNesting ? nullptr : "blocks nest too deeply";
  }

  void Close() {
    program_.instructions[open_.back()].closer = at_;
    for (const int reg : held_.back()) program_.registers[reg].last_use = at_;
    open_.pop_back();
    held_.pop_back();
  }

  bool Allocate(int64_t index) {
    if (index < 0 || index >= register_block_.size() ||
        register_block_[index] != kNever) {
      return false;
    }
    register_block_[index] = block();
    program_.registers[index].first_use = at_;
    return UseRegister(index);
  }

  const char* CheckControl(const Instruction& instruction) {
    const int opener = block();
    const auto is_in = [&](Opcode opcode) {
      return opener != kTop && OpenerOf(opener) == opcode;
    };
    switch (instruction.opcode()) {
      case Opcode::kAlloc:
        return Allocate(instruction.ints[0])
                   ? nullptr
                   : "it allocates a register that is unknown or has its size";
      case Opcode::kGrow:
        if (!UseRegister(instruction.ints[0]) ||
            program_.registers[instruction.ints[0]].storage !=
                Storage::kTemporary)
          return "it grows a register that is no allocated temporary";
        program_.registers[instruction.ints[0]].grows = true;
        return nullptr;
      case Opcode::kIf:
      case Opcode::kLoop:
      case Opcode::kRecurrence:
        return Open();
      case Opcode::kElse:
        if (!is_in(Opcode::kIf)) return "an Else has no If";
        Close();
        return Open();
      case Opcode::kWhile:
        return is_in(Opcode::kLoop) ? nullptr
                                    : "a While is not directly in a Loop";
      case Opcode::kEnd:
        if (opener == kTop || is_in(Opcode::kIf))
          return "an End closes no block, or an If without its Else";
        Close();
        return !is_in(Opcode::kRecurrence) ||
                       DescribesItsSteps(program_, opener)
                   ? nullptr
                   : "a Recurrence differs from its steps";
      default:
        return nullptr;
    }
  }

  Program& program_;
  int at_ = -1;
  std::vector<int> open_;
  // For each open block, the registers that must last until it closes.
  std::vector<std::vector<int>> held_;
  std::vector<int> scalar_block_;
  std::vector<int> register_block_;
  std::vector<bool> is_variable_;
  std::vector<bool> claimed_;
};

}  // namespace

bool Damaged(Error& error, const char* cause) {
  return Fail(error, RNNVM_INVALID_PROGRAM,
              "the program is damaged: %s. Copy or compile it again.", cause);
}

bool Verify(Program& program, Error& error) {
  Verifier verifier(program);
  const char* fault = verifier.Run();
  if (fault == nullptr) return true;
  Damaged(error, fault);
  if (!Indexes(verifier.position(), program.instructions)) return false;
  return Prefix(error, "instruction %d: ", verifier.position());
}

}  // namespace rnnvm::vm
