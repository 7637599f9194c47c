// Finds the loops that can run fused: those whose steps differ only in
// addresses, each of which moves by a fixed stride.

#include <algorithm>
#include <vector>

#include "vm/load/verifier.h"

namespace rnnvm::vm {
namespace {

// How a scalar varies, from least to most.
enum class Variation : uint8_t {
  kBound,      // It follows from the input shapes.
  kInvariant,  // It is known only while running, but before the loop.
  kLinear,     // In the loop's counter.
  kIrregular,
};

class LoopAnalysis {
 public:
  explicit LoopAnalysis(Program& program)
      : program_(program), variations_(program.scalar_count) {}

  void Run() {
    for (Instruction& instruction : program_.instructions) {
      const Opcode opcode = instruction.opcode();
      if (opcode == Opcode::kLoop || opcode == Opcode::kRecurrence)
        Block("it holds a layer or another loop");
      if (opcode == Opcode::kLoop) Enter(instruction);
      if (loop_ != nullptr &&
          &instruction == &program_.instructions[loop_->closer])
        Leave();
      Visit(instruction);
    }
  }

 private:
  void Block(const char* obstacle) {
    if (loop_ != nullptr && loop_->obstacle == nullptr)
      loop_->obstacle = obstacle;
  }

  void Enter(Instruction& loop) {
    Leave();
    loop_ = &loop;
    Define(loop.scalars[0], Variation::kLinear);
  }

  // To a loop within this one, what varies here is invariant.
  void Leave() {
    for (const int scalar : varying_)
      variations_[scalar] = Variation::kInvariant;
    varying_.clear();
    loop_ = nullptr;
  }

  void Define(int scalar, Variation variation) {
    variations_[scalar] = variation;
    if (variation > Variation::kInvariant) varying_.push_back(scalar);
  }

  Variation Of(int scalar) const {
    return scalar < 0 ? Variation::kBound : variations_[scalar];
  }
  bool AreBound(std::span<const int32_t> scalars) const {
    return std::ranges::all_of(
        scalars, [&](int scalar) { return Of(scalar) == Variation::kBound; });
  }

  void VisitArithmetic(const Instruction& instruction) {
    const Variation a = Of(instruction.scalars[1]);
    const Variation b = Of(instruction.scalars[2]);
    const bool stays_linear = instruction.opcode() == Opcode::kAdd ||
                              (instruction.opcode() == Opcode::kMul &&
                               std::min(a, b) <= Variation::kInvariant);
    const Variation most = std::max(a, b);
    if (most == Variation::kLinear && !stays_linear)
      Block("an index is not linear in the step");
    Define(instruction.scalars[0], most == Variation::kLinear && !stays_linear
                                       ? Variation::kIrregular
                                       : most);
  }

  void Visit(const Instruction& instruction) {
    if (instruction.info->group == schema::OpcodeGroup::kScalar)
      return VisitArithmetic(instruction);
    switch (instruction.opcode()) {
      case Opcode::kLoop:
        return;
      case Opcode::kWhile:
        return Block("it may stop early");
      case Opcode::kVariable:
      case Opcode::kReadScalar:
        Define(instruction.scalars[0], Variation::kInvariant);
        [[fallthrough]];
      case Opcode::kAssign:
      case Opcode::kWriteScalar:
        return Block("its steps compute with Python numbers or with sizes");
      case Opcode::kIf:
      case Opcode::kCheck:
        if (!AreBound(instruction.scalars))
          Block("it branches on, or checks, the step or the data");
        return;
      default:
        break;
    }
    const bool has_fixed_shapes =
        instruction.opcode() != Opcode::kGrow &&
        AreBound(instruction.scalars) &&
        std::ranges::all_of(instruction.tensors, [&](int view) {
          return view < 0 || (AreBound(program_.views[view].sizes) &&
                              AreBound(program_.views[view].strides));
        });
    if (!has_fixed_shapes) Block("a shape depends on the step or on the data");
  }

  Program& program_;
  std::vector<Variation> variations_;
  std::vector<int> varying_;
  Instruction* loop_ = nullptr;  // The latest, while it is open.
};

}  // namespace

void AnalyzeLoops(Program& program) { LoopAnalysis(program).Run(); }

}  // namespace rnnvm::vm
