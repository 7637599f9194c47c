// A recurrent layer: its descriptor, then its steps, unrolled or in a loop.

#include <array>

#include "compiler/codegen/codegen.h"
#include "compiler/codegen/emitter.h"
#include "schema/recurrence_steps.h"

namespace rnnvm::codegen {
namespace {

namespace cell = kernels::cell;
namespace steps = schema::steps;
using ir::Expr;
using ir::Opcode;
using Slots = std::array<Place, steps::kAbsent + 1>;

std::span<const steps::StepInstruction> StepOf(const ir::Node& layer) {
  const int64_t kind = layer.ints[cell::kKind];
  steps::Cell form =
      cell::IsLstm(kind) ? steps::Cell::kLstm : steps::Cell::kGru;
  if (kind == cell::kRnn) form = steps::Cell::kRnn;
  return steps::StepOf(form, static_cast<bool>(layer.inputs[steps::kSecond]));
}

ir::Shape TemporaryShape(const ir::Node& layer, steps::Slot slot) {
  const auto size = [&](steps::Slot operand, int axis) {
    return layer.inputs[operand].dim(axis);
  };
  const Expr batch = size(steps::kH, 0);
  if (slot == steps::kGx) return {batch, size(steps::kW, 1)};
  if (slot == steps::kGh) return {batch, size(steps::kR, 1)};
  return {batch,
          slot == steps::kInner ? size(steps::kSecond, 0) : size(steps::kH, 1)};
}

void EmitStep(Writer& writer, const ir::Node& layer, Slots slots,
              const Expr& step) {
  slots[steps::kX].index = slots[steps::kY].index = step;
  for (const steps::StepInstruction& pattern : StepOf(layer)) {
    const schema::OpcodeInfo& info = InfoOf(pattern.opcode);
    Instruction instruction = {
        .opcode = pattern.opcode, .ints = layer.ints, .floats = layer.floats};
    if (pattern.opcode == Opcode::kMatMul) {
      instruction.ints = {0};
      instruction.floats = {0, 0};
    }
    for (size_t k = 0; k < info.tensors.size(); ++k) {
      instruction.tensors.push_back(slots[pattern.operands[k]]);
    }
    // A constant, where the step has no effect, lets the kernel be bound once.
    if (!info.scalars.empty()) {
      instruction.scalars = {
          writer.Compute(layer.inputs[steps::kLengths] ? step : 0)};
    }
    writer.Emit(std::move(instruction));
  }
}

}  // namespace

void Emitter::EmitRecurrence(const ir::Node& node) {
  Slots slots;
  std::ranges::copy(StartInPlace(node), slots.begin());
  if (const ir::Value y = node.outputs[steps::kY]; y.data()->uses > 0) {
    slots[steps::kY] = memory_.DestinationOf(y).place;
  }
  for (int slot = steps::kX; slot < steps::kGx; ++slot) {
    slots[slot] = memory_.PlaceOf(node.inputs[slot]);
  }
  // The block holds nothing but Allocs and steps, so sizes are computed first.
  for (const steps::StepInstruction& pattern : StepOf(node)) {
    if (pattern.operands[0] < steps::kGx) continue;
    writer_.Compute(Product(TemporaryShape(node, pattern.operands[0])));
  }
  writer_.Emit({Opcode::kRecurrence,
                {slots.begin(), slots.begin() + steps::kGx},
                {},
                node.ints,
                node.floats});
  for (const steps::StepInstruction& pattern : StepOf(node)) {
    const steps::Slot made = pattern.operands[0];
    if (made < steps::kGx) continue;
    slots[made] = memory_.Allocate(ir::DType::kF32, TemporaryShape(node, made),
                                   RowMajor(2));
  }
  const Expr length = slots[steps::kX].sizes[0];
  const int64_t reverse = node.ints[cell::kReverse];
  if (const std::optional<int64_t> count =
          UnrolledSteps(length, kAutoUnrollSteps, 1)) {
    for (int64_t k = 0; k < *count; ++k) {
      EmitStep(writer_, node, slots, reverse != 0 ? *count - 1 - k : k);
    }
  } else {
    const Expr step = graph_.NewSymbol("t", {});
    const Scalar counter = writer_.NewScalar();
    writer_.Emit(
        {Opcode::kLoop, {}, {counter, writer_.Compute(length)}, {reverse}});
    writer_.Define(step, counter);
    EmitStep(writer_, node, slots, step);
    writer_.Emit({Opcode::kEnd});
  }
  writer_.Emit({Opcode::kEnd});
}

}  // namespace rnnvm::codegen
