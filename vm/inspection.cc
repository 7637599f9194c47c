#include "vm/inspection.h"

#include <array>
#include <cstdio>

#include "schema/map_code.h"
#include "schema/operands.h"
#include "vm/load/program.h"

namespace rnnvm::vm {
namespace {

void AppendItem(std::string& list, const std::string& item) {
  list += (list.empty() ? "" : ", ") + item;
}

template <typename T, typename Show>
std::string Join(std::span<const T> items, const Show& show) {
  std::string list;
  for (const T& item : items) AppendItem(list, show(item));
  return list;
}

std::string FloatText(float value) {
  std::array<char, 32> text = {};
  std::snprintf(text.data(), text.size(), "%g", value);
  return text.data();
}

class Describer {
 public:
  explicit Describer(const Program& program) : program_(program) {}

  InstructionSummary Describe(const Instruction& instruction) const {
    InstructionSummary summary = {instruction.info->name,
                                  OperandText(instruction), instruction.source};
    for (int k = 0; k < instruction.tensors.size(); ++k) {
      if (instruction.tensors[k] < 0) continue;
      const int reg = program_.views[instruction.tensors[k]].reg;
      if (program_.registers[reg].storage == Storage::kWeight) continue;
      const char role = schema::RoleAt(instruction.record().tensors, k);
      if (role != 'w' && role != 'W') summary.reads.push_back(reg);
      if (role != 'r' && role != 'R') summary.writes.push_back(reg);
    }
    return summary;
  }

  LayerSummary DescribeLayer(int index) const {
    const Instruction& layer = program_.instructions[index];
    const auto last_size = [&](int operand) -> int64_t {
      if (layer.tensors[operand] < 0) return -1;
      const auto sizes = program_.views[layer.tensors[operand]].sizes;
      if (sizes.empty() || !program_.IsConstant(sizes.back())) return -1;
      return program_.constants[sizes.back()];
    };
    const int64_t kind = layer.ints[cell::kKind];
    return {cell::InfoOf(kind).name,
            layer.source,
            last_size(recurrence::kX),
            last_size(cell::IsLstm(kind) ? recurrence::kC : recurrence::kH),
            last_size(recurrence::kH),
            layer.ints[cell::kReverse] != 0,
            program_.instructions[layer.closer - 1].opcode() != Opcode::kEnd};
  }

  LoopSummary DescribeLoop(const Instruction& loop) const {
    return {loop.source, ScalarText(loop.scalars[1]),
            loop.obstacle != nullptr ? loop.obstacle : ""};
  }

 private:
  std::string ScalarText(int scalar) const {
    if (program_.IsConstant(scalar))
      return std::to_string(program_.constants[scalar]);
    if (scalar >= program_.preset_scalars())
      return "s" + std::to_string(scalar);
    constexpr size_t kMostShown = 32;
    const std::string_view name =
        program_.size_names[scalar - program_.constants.size()];
    return std::string(name.substr(0, kMostShown));
  }

  std::string RegisterText(int64_t reg) const {
#define X(name, prefix) prefix,
    constexpr std::array kPrefixes = {RNNVM_STORAGES(X)};
#undef X
    return kPrefixes[static_cast<int>(program_.registers[reg].storage)] +
           std::to_string(reg);
  }

  // Such as "r3+8[T:40, 40:1]@s7": offset, size:stride for each axis, index.
  std::string ViewText(int index) const {
    if (index < 0) return "_";
    const View& view = program_.views[index];
    std::string axes;
    for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
      AppendItem(axes, ScalarText(view.sizes[axis]) + ":" +
                           ScalarText(view.strides[axis]));
    }
    const std::string offset = ScalarText(view.offset);
    return RegisterText(view.reg) + (offset == "0" ? "" : "+" + offset) + "[" +
           axes + "]" + (view.index < 0 ? "" : "@" + ScalarText(view.index));
  }

  std::string OperandText(const Instruction& instruction) const {
    std::string text =
        Join(instruction.tensors, [&](int view) { return ViewText(view); });
    const bool sizes_register = instruction.opcode() == Opcode::kAlloc ||
                                instruction.opcode() == Opcode::kGrow;
    if (sizes_register) text = RegisterText(instruction.ints[0]);
    for (const int scalar : instruction.scalars)
      AppendItem(text, ScalarText(scalar));
    if (instruction.opcode() == Opcode::kMap)
      return text + " {" + MapCode(instruction).ToString() + "}";
    std::string attributes =
        Join(instruction.ints, [](int64_t x) { return std::to_string(x); });
    for (const float x : instruction.floats)
      AppendItem(attributes, FloatText(x));
    return sizes_register || attributes.empty()
               ? text
               : text + " {" + attributes + "}";
  }

  const Program& program_;
};

}  // namespace

ProgramSummary Summarize(const rnnvm_program& handle) {
  const Program& program = *handle.program;
  const Describer describer(program);
  ProgramSummary summary = {program.format_version, program.file.size()};
  summary.metadata.assign(program.metadata.begin(), program.metadata.end());
  for (const Register& reg : program.registers) {
    summary.weight_bytes += reg.data.size();
    if (IsFloat(reg.dtype) || reg.dtype == DType::kI8) {
      summary.parameters +=
          static_cast<int64_t>(reg.data.size()) / SizeOf(reg.dtype);
    }
  }
  int depth = 0;
  int layer_end = -1;
  for (int at = 0; at < program.instructions.size(); ++at) {
    const Instruction& instruction = program.instructions[at];
    const Opcode opcode = instruction.opcode();
    if (opcode == Opcode::kEnd || opcode == Opcode::kElse) --depth;
    summary.instructions.push_back(describer.Describe(instruction));
    summary.instructions.back().depth = depth;
    summary.instructions.back().is_step = at < layer_end;
    if (instruction.closer >= 0) ++depth;
    if (opcode == Opcode::kLoop && at >= layer_end)
      summary.loops.push_back(describer.DescribeLoop(instruction));
    if (opcode != Opcode::kRecurrence) continue;
    // A delayed stream has each layer a second time, with lengths, for warm-up.
    const bool warms_up = program.delay > 0 && depth > 1 &&
                          instruction.tensors[recurrence::kLengths] >= 0;
    if (!warms_up) summary.layers.push_back(describer.DescribeLayer(at));
    layer_end = instruction.closer;
  }
  summary.hop = program.hop;
  summary.delay = program.delay;
  for (const Port& port : program.inputs) {
    summary.input_registers.push_back(port.reg);
    summary.input_time_axes.push_back(port.time_axis);
  }
  for (const Port& port : program.outputs) {
    summary.output_registers.push_back(port.reg);
    summary.output_time_axes.push_back(port.time_axis);
  }
  for (const State& state : program.states) {
    summary.state_registers.push_back(state.current.reg);
    summary.next_state_registers.push_back(state.next);
  }
  return summary;
}

}  // namespace rnnvm::vm
