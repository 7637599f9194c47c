#include <cstddef>
#include <cstdint>
#include <ostream>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "compiler/import/common/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/reports.h"
#include "tools/cli/runner.h"
#include "tools/cli/text.h"
#include "vm/load/program.h"

namespace rnnvm::cli {
namespace {

// Fills in the cost of one small call, unless the program refuses that call.
void MeasureCall(Runner& runner, InspectReport& report) {
  const absl::StatusOr<Arrays> inputs = runner.Zeros();
  if (!inputs.ok()) return;
  absl::StatusOr<CallArguments> arguments = runner.Prepare(*inputs);
  if (!arguments.ok()) return;
  const auto events = runner.Profile(*arguments);
  if (!events.ok()) return;
  report.flops = 0;
  for (const vm::ProfileEvent& event : *events) *report.flops += event.flops;
  report.memory_bytes = rnnvm_context_memory(&runner.context());
}

void PrintPorts(const char* title, const Ports& ports, std::ostream& out) {
  if (!ports.empty()) out << title << ":\n";
  for (const rnnvm_tensor_info* port : ports) {
    out << absl::StrFormat("  %-20s %s\n", PlainText(port->name),
                           TypeOf(*port));
  }
}

void PrintLayers(const vm::ProgramSummary& summary, std::ostream& out) {
  std::set<std::string> unrolled;
  for (const vm::LayerSummary& layer : summary.layers) {
    if (layer.unrolled)
      unrolled.insert(summary.instructions[layer.instruction].layer);
  }
  const std::vector<const vm::InstructionSummary*> layers = LayersOf(summary);
  if (!layers.empty()) out << "Layers:\n";
  for (const vm::InstructionSummary* first : layers) {
    out << absl::StrFormat("  %-5s %s%s\n", first->weight_type,
                           PlainText(first->layer),
                           unrolled.contains(first->layer) ? ", unrolled" : "");
  }
}

void PrintLoops(const std::vector<vm::LoopSummary>& loops, std::ostream& out) {
  if (!loops.empty()) out << "Loops:\n";
  for (const vm::LoopSummary& loop : loops) {
    out << "  " << PlainText(loop.steps) << " steps, "
        << (loop.obstacle.empty() ? "fused" : "step by step, because ")
        << loop.obstacle << "  " << PlainText(loop.source) << '\n';
  }
}

void Print(const InspectReport& report, std::ostream& out) {
  const vm::ProgramSummary& summary = report.summary;
  out << absl::StrFormat("Program: format %d, %sB, %d instructions\n",
                         summary.format_version, WithPrefix(summary.file_bytes),
                         summary.instructions.size());
  for (const auto& [key, value] : summary.metadata)
    out << "  " << PlainText(key) << ": " << PlainText(value) << '\n';
  if (summary.hop > 0)
    out << absl::StrFormat("Stream: hop %d, delay %d\n", summary.hop,
                           summary.delay);
  PrintPorts("Inputs", report.inputs, out);
  PrintPorts("Outputs", report.outputs, out);
  PrintPorts("State", report.states, out);
  PrintLayers(summary, out);
  PrintLoops(summary.loops, out);
  out << absl::StrFormat("Parameters: %d in %sB\n", summary.parameters,
                         WithPrefix(summary.weight_bytes));
  if (report.flops && report.memory_bytes) {
    out << absl::StrFormat(
        "One call%s, with any dynamic size at 1: %sFLOP, %sB of memory\n",
        summary.hop > 1 ? " of one hop" : "", WithPrefix(*report.flops),
        WithPrefix(*report.memory_bytes));
  } else {
    out << "One call: the cost depends on the inputs; 'rnnvm bench --profile' "
           "measures it\n";
  }
  if (report.state_suggestions.empty()) return;
  out << "These look like state. To keep them between calls, compile with:\n ";
  for (const std::string& pair : report.state_suggestions)
    out << " --state " << PlainText(pair);
  out << '\n';
}

void Disassemble(const vm::ProgramSummary& summary, std::ostream& out) {
  out << "Instructions:\n";
  int index = 0;
  for (const vm::InstructionSummary& instruction : summary.instructions) {
    out << absl::StrFormat("%6d  %s%s %s", index++,
                           std::string(2 * instruction.depth, ' '),
                           instruction.opcode, PlainText(instruction.operands));
    if (!instruction.source.empty())
      out << "  ; " << PlainText(instruction.source);
    out << '\n';
  }
}

}  // namespace

std::vector<const vm::InstructionSummary*> LayersOf(
    const vm::ProgramSummary& summary) {
  std::set<std::string> seen;
  std::vector<const vm::InstructionSummary*> layers;
  for (const vm::InstructionSummary& instruction : summary.instructions) {
    if (!instruction.layer.empty() && seen.insert(instruction.layer).second)
      layers.push_back(&instruction);
  }
  return layers;
}

absl::Status Inspect(const Flags& flags, const Io& io) {
  // It measures one call on zeros, and a loop may never end on those.
  Flags limited = flags;
  limited.run.instruction_budget = 2'000'000;
  limited.run.memory_limit = 512 << 20;
  RNNVM_ASSIGN_OR_RETURN(Runner runner, Runner::Open(limited, {}, io));
  const std::vector<const char*>& hints = runner.program().program->state_hints;
  InspectReport report{.inputs = runner.inputs(),
                       .outputs = runner.outputs(),
                       .states = runner.states(),
                       .summary = vm::Summarize(runner.program()),
                       .state_suggestions = {hints.begin(), hints.end()}};
  MeasureCall(runner, report);
  if (io.output_file.is_wanted())
    RNNVM_RETURN_IF_ERROR(io.output_file.Write(ToGraphviz(report)));
  if (flags.json) {
    io.out << ToJson(report, flags.disassemble);
    return absl::OkStatus();
  }
  Print(report, io.out);
  if (flags.disassemble) Disassemble(report.summary, io.out);
  return absl::OkStatus();
}

}  // namespace rnnvm::cli
