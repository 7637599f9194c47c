// Descriptions of a program and of a run, for the rnnvm command. This is not
// part of the public API. Names are as the file has them: escape before use.

#ifndef RNNVM_VM_INSPECTION_H_
#define RNNVM_VM_INSPECTION_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "rnnvm/rnnvm.h"
#include "schema/call.h"

namespace rnnvm::vm {

// A tensor operand that is no weight.
struct OperandSummary {
  int reg = 0;
  int view = 0;
  std::string type;  // Such as "f32[B*T, 40]".
};

struct InstructionSummary {
  std::string opcode;
  std::string operands;  // As the disassembly shows them.
  std::string source;    // The node in the user's model; may be empty.
  std::string layer;  // As in program.fbs. The steps of a Recurrence have its.
  std::string weight_type;  // Of a layer's matrices, as --weights spells it.
  int depth = 0;            // How many blocks enclose it.
  bool is_step = false;     // Inside a Recurrence, which stands for it.
  std::vector<OperandSummary> reads;
  std::vector<OperandSummary> writes;
};

// One direction of a recurrent layer. A size is -1 if it is dynamic.
struct LayerSummary {
  std::string kind;  // "LSTM", "GRU" or "RNN".
  std::string source;
  int64_t input_size = 0;
  int64_t hidden_size = 0;
  int64_t output_size = 0;
  bool reverse = false;
  bool unrolled = false;
  int instruction = 0;
};

// A loop that is no recurrent layer.
struct LoopSummary {
  std::string source;
  std::string steps;     // As the disassembly shows their number.
  std::string obstacle;  // Why it runs step by step. Empty if it runs fused.
};

struct ProgramSummary {
  uint32_t format_version = 0;
  size_t file_bytes = 0;
  size_t weight_bytes = 0;
  int64_t parameters = 0;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<LayerSummary> layers;
  std::vector<LoopSummary> loops;
  std::vector<InstructionSummary> instructions;
  // The tensor registers of the signature, in its order.
  std::vector<int> input_registers;
  std::vector<int> output_registers;
  std::vector<int> state_registers;
  std::vector<int> next_state_registers;
  // For a stream. A port that has no axis of time has -1.
  int64_t hop = 0;
  int64_t delay = 0;
  std::vector<int> input_time_axes;
  std::vector<int> output_time_axes;
};

ProgramSummary Summarize(const rnnvm_program& program);

// One execution of one instruction.
struct ProfileEvent {
  int instruction = 0;
  const char* kernel = "";
  int64_t start_ns = 0;  // From the start of the run.
  int64_t duration_ns = 0;
  double flops = 0;
};

// rnnvm_run, which also appends an event for each kernel that it runs.
rnnvm_status RunProfiled(rnnvm_context& context, const rnnvm_input* inputs,
                         size_t input_count, rnnvm_output* outputs,
                         size_t output_count, std::vector<ProfileEvent>& events,
                         rnnvm_error& error);

// Calls `see` in all later runs with each f32 tensor that a layer has just
// written, which it may change. The context must be new, and on the CPU. It
// needs the returned object for as long as it runs.
std::shared_ptr<void> WatchLayers(
    rnnvm_context& context,
    std::function<void(int instruction, int operand, const Tensor&)> see);

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_INSPECTION_H_
