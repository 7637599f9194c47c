#include "vm/inspection.h"

#include <array>
#include <cstdio>
#include <map>

#include "schema/map_code.h"
#include "schema/operands.h"
#include "vm/load/program.h"
#include "vm/run/context.h"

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

  // Takes the instructions in order.
  InstructionSummary Describe(const Instruction& instruction) {
    InstructionSummary summary = {instruction.info->name,
                                  OperandText(instruction), instruction.source,
                                  instruction.layer};
    NoteFormula(instruction);
    for (int k = 0; k < instruction.tensors.size(); ++k) {
      const int view = instruction.tensors[k];
      if (view < 0) continue;
      const int reg = program_.views[view].reg;
      if (program_.registers[reg].storage == Storage::kWeight) continue;
      const char role = schema::RoleAt(instruction.record().tensors, k);
      const OperandSummary operand = {reg, view,
                                      TypeText(program_.views[view])};
      if (role != 'w' && role != 'W') summary.reads.push_back(operand);
      if (role != 'r' && role != 'R') summary.writes.push_back(operand);
    }
    summary.weight_type = WeightTypeText(instruction);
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
            program_.instructions[layer.closer - 1].opcode() != Opcode::kEnd,
            index};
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

  // A size in terms of the named ones, or "?".
  std::string SizeText(int scalar) const {
    if (scalar < program_.preset_scalars()) return ScalarText(scalar);
    return formulas_.contains(scalar) ? formulas_.at(scalar) : "?";
  }

  void NoteFormula(const Instruction& instruction) {
    constexpr size_t kLongestFormula = 24;
    const Opcode opcode = instruction.opcode();
    const bool adds = opcode == Opcode::kAdd;
    if (!adds && opcode != Opcode::kMul && opcode != Opcode::kFloorDiv) return;
    const auto operand = [&](int k) {
      const std::string text = SizeText(instruction.scalars[k]);
      return adds || text.find_first_of("+/") == std::string::npos
                 ? text
                 : "(" + text + ")";
    };
    const std::string formula = operand(1) +
                                (adds                     ? "+"
                                 : opcode == Opcode::kMul ? "*"
                                                          : "/") +
                                operand(2);
    if (formula.size() <= kLongestFormula &&
        formula.find('?') == std::string::npos)
      formulas_[instruction.scalars[0]] = formula;
  }

  std::string TypeText(const View& view) const {
    return std::string(NameOf(program_.registers[view.reg].dtype)) + "[" +
           Join(view.sizes.subspan(view.index < 0 ? 0 : 1),
                [&](int size) { return SizeText(size); }) +
           "]";
  }

  // A recurrent layer may keep one of its matrices in f32.
  std::string WeightTypeText(const Instruction& instruction) const {
    std::vector<int> matrices;
    const Opcode opcode = instruction.opcode();
    if (opcode == Opcode::kRecurrence)
      matrices = {recurrence::kW, recurrence::kR, recurrence::kProjection};
    if (opcode == Opcode::kMatMul) matrices = {matmul::kB};
    if (opcode == Opcode::kConv || opcode == Opcode::kConvTranspose)
      matrices = {conv::kWeights};
    if (opcode == Opcode::kGather) matrices = {gather::kData};
    std::string text;
    for (const int position : matrices) {
      if (instruction.tensors[position] < 0) continue;
      const Register& reg =
          program_.registers[program_.views[instruction.tensors[position]].reg];
      const std::string name =
          reg.dtype == DType::kI8 ? "int8" : NameOf(reg.dtype);
      if (reg.storage == Storage::kWeight &&
          text.find(name) == std::string::npos)
        text += (text.empty() ? "" : "+") + name;
    }
    return text;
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
  std::map<int, std::string> formulas_;  // By scalar.
};

class LayerWatcher final : public Watcher {
 public:
  explicit LayerWatcher(std::function<void(int, int, const Tensor&)> see)
      : see_(std::move(see)) {}

  void After(int at, const Machine& machine) override {
    const Instruction& instruction = machine.program.instructions[at];
    Error unused;  // The instruction has just passed these checks.
    for (int k = 0; k < instruction.tensors.size(); ++k) {
      const char role = schema::RoleAt(instruction.record().tensors, k);
      Tensor tensor;
      Extent extent;
      int64_t start = 0;
      if (role == 'r' || role == 'R' || instruction.tensors[k] < 0 ||
          !machine.Measure(machine.program.views[instruction.tensors[k]],
                           tensor, extent, unused) ||
          !machine.Locate(extent, start, unused) || tensor.dtype != DType::kF32)
        continue;
      tensor.data = machine.slots[extent.reg].base + start;
      see_(at, k, tensor);
    }
  }

 private:
  std::function<void(int, int, const Tensor&)> see_;
};

// For a file of release 1.0, which has no names of layers.
std::string PlainTitle(const LayerSummary& layer) {
  const auto size = [](int64_t n) { return n < 0 ? "?" : std::to_string(n); };
  return layer.source + (layer.reverse ? " backward, " : ", ") + layer.kind +
         " " + size(layer.input_size) + "→" + size(layer.hidden_size);
}

}  // namespace

ProgramSummary Summarize(const rnnvm_program& handle) {
  const Program& program = *handle.program;
  Describer describer(program);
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
  std::string title;  // Of the last Recurrence.
  for (int at = 0; at < program.instructions.size(); ++at) {
    const Instruction& instruction = program.instructions[at];
    const Opcode opcode = instruction.opcode();
    if (opcode == Opcode::kEnd || opcode == Opcode::kElse) --depth;
    InstructionSummary& described =
        summary.instructions.emplace_back(describer.Describe(instruction));
    described.depth = depth;
    described.is_step = at < layer_end;
    if (described.is_step) described.layer = title;
    if (instruction.closer >= 0) ++depth;
    if (opcode == Opcode::kLoop && at >= layer_end)
      summary.loops.push_back(describer.DescribeLoop(instruction));
    if (opcode != Opcode::kRecurrence) continue;
    // A delayed stream has each layer a second time, with lengths, for warm-up.
    const bool warms_up = program.delay > 0 && depth > 1 &&
                          instruction.tensors[recurrence::kLengths] >= 0;
    const LayerSummary layer = describer.DescribeLayer(at);
    if (!warms_up) summary.layers.push_back(layer);
    if (described.layer.empty()) described.layer = PlainTitle(layer);
    title = described.layer;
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

std::shared_ptr<void> WatchLayers(
    rnnvm_context& context, std::function<void(int, int, const Tensor&)> see) {
  const auto watcher = std::make_shared<LayerWatcher>(std::move(see));
  context.set_watcher(watcher.get());
  return watcher;
}

}  // namespace rnnvm::vm
