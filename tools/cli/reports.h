// What bench and inspect find out, and the forms that they write it in.

#ifndef RNNVM_TOOLS_CLI_REPORTS_H_
#define RNNVM_TOOLS_CLI_REPORTS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/runner.h"
#include "vm/inspection.h"

namespace rnnvm::cli {

// One instruction's part of a call, averaged over the profiled calls.
struct ProfileRow {
  int instruction = 0;
  std::string opcode;
  std::string kernel;
  std::string source;
  std::string layer;
  double executions = 0;
  double microseconds = 0;
  double share = 0;
  double flops = 0;
};

struct BenchReport {
  int64_t runs = 0;
  double median_us = 0;
  double min_us = 0;
  double p99_us = 0;
  double max_us = 0;
  size_t memory_bytes = 0;
  std::vector<ProfileRow> profile;  // Slowest first.
};

struct InspectReport {
  Ports inputs;
  Ports outputs;
  Ports states;
  vm::ProgramSummary summary;
  // Measured in one call on zeros with every dynamic size at 1, if the program
  // takes that.
  std::optional<double> flops;
  std::optional<size_t> memory_bytes;
  std::vector<std::string> state_suggestions;  // OUT=IN or NAME
};

// The first instruction of each layer.
std::vector<const vm::InstructionSummary*> LayersOf(
    const vm::ProgramSummary& summary);

std::string ToJson(const BenchReport& report);
std::string ToJson(const InspectReport& report, bool with_instructions);
// The Trace Event format, which Perfetto and chrome://tracing open.
std::string ToTrace(const std::vector<vm::ProfileEvent>& events,
                    const vm::ProgramSummary& summary);
std::string ToGraphviz(const InspectReport& report);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_REPORTS_H_
