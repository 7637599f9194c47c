// A recurrent layer: its descriptor, then its steps, unrolled or in a loop.

#include <array>

#include "compiler/codegen/codegen.h"
#include "compiler/codegen/emitter.h"
#include "schema/recurrence_steps.h"

namespace rnnvm::codegen {
namespace {

using Slots = std::array<StridedView, recurrence::kAbsent + 1>;

std::span<const recurrence::StepInstruction> StepOf(const Node& layer) {
  return recurrence::StepOf(
      layer.ints[cell::kKind],
      static_cast<bool>(layer.inputs[recurrence::kProjection]));
}

Shape TemporaryShape(const Node& layer, int slot) {
  const auto size = [&](int operand, int axis) {
    return layer.inputs[operand].dim(axis);
  };
  const Expr batch = size(recurrence::kH, 0);
  if (slot == recurrence::kGx) return {batch, size(recurrence::kW, 1)};
  if (slot == recurrence::kGh) return {batch, size(recurrence::kR, 1)};
  return {batch, slot == recurrence::kInner ? size(recurrence::kProjection, 0)
                                            : size(recurrence::kH, 1)};
}

void EmitStep(Writer& writer, const Node& layer, Slots slots,
              const Expr& step) {
  slots[recurrence::kX].index = slots[recurrence::kY].index = step;
  for (const recurrence::StepInstruction& pattern : StepOf(layer)) {
    const schema::Record& record = RecordOf(pattern.opcode);
    Instruction instruction = {
        .opcode = pattern.opcode, .ints = layer.ints, .floats = layer.floats};
    if (pattern.opcode == Opcode::kMatMul) {
      instruction.ints = {0};
      instruction.floats = {0, 0};
    }
    for (size_t k = 0; record.tensors[k] != '\0'; ++k) {
      instruction.tensors.push_back(slots[pattern.operands[k]]);
    }
    // Without lengths the step number is unused. A constant there lets the
    // binder plan the kernel once.
    if (record.scalars[0] != '\0') {
      instruction.scalars = {
          writer.Compute(layer.inputs[recurrence::kLengths] ? step : 0)};
    }
    writer.Emit(std::move(instruction));
  }
}

}  // namespace

void Emitter::EmitRecurrence(const Node& node) {
  Slots slots;
  std::ranges::copy(StartInPlace(node), slots.begin());
  if (const Value y = node.outputs[recurrence::kY]; y.data()->uses > 0) {
    slots[recurrence::kY] = buffers_.DestinationOf(y).place;
  }
  for (int slot = recurrence::kX; slot < recurrence::kGx; ++slot) {
    slots[slot] = buffers_.ViewOf(node.inputs[slot]);
  }
  // The block holds nothing but Allocs and steps, so sizes are computed first.
  for (const recurrence::StepInstruction& pattern : StepOf(node)) {
    if (pattern.operands[0] < recurrence::kGx) continue;
    writer_.Compute(Product(TemporaryShape(node, pattern.operands[0])));
  }
  writer_.Emit({Opcode::kRecurrence,
                {slots.begin(), slots.begin() + recurrence::kGx},
                {},
                node.ints,
                node.floats,
                {},
                node.layer});
  for (const recurrence::StepInstruction& pattern : StepOf(node)) {
    const int made = pattern.operands[0];
    if (made < recurrence::kGx) continue;
    slots[made] =
        buffers_.Allocate(DType::kF32, TemporaryShape(node, made), RowMajor(2));
  }
  const Expr length = slots[recurrence::kX].sizes[0];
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
