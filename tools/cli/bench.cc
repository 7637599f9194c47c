#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/import/common/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/recording.h"
#include "tools/cli/reports.h"
#include "tools/cli/runner.h"
#include "tools/cli/text.h"

namespace rnnvm::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kWarmUpSeconds = 0.1;
constexpr double kProfileSeconds = 0.3;
constexpr int64_t kMaxTimedRuns = 10'000'000;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// The whole pieces of a recording, which the calls take in turn.
absl::StatusOr<std::vector<Arrays>> PiecesToTime(const Runner& runner,
                                                 const Arrays& inputs,
                                                 int64_t chunk) {
  constexpr size_t kMostPieces = 10'000;
  if (chunk == 0) return std::vector<Arrays>{inputs};
  RNNVM_ASSIGN_OR_RETURN(const int64_t length,
                         RecordingLength(runner, inputs, chunk));
  std::vector<Arrays> pieces = {PieceOf(inputs, 0, chunk)};
  for (int64_t end = 2 * chunk; end <= length && pieces.size() < kMostPieces;
       end += chunk)
    pieces.push_back(PieceOf(inputs, end - chunk, chunk));
  return pieces;
}

// With --chunk, any size may be left out.
absl::Status CheckSizes(const Runner& runner, const Flags& flags) {
  Sizes wanted;
  for (const rnnvm_tensor_info* input : runner.inputs()) {
    for (int axis = 0; axis < input->rank; ++axis) {
      const std::string name = input->size_names[axis];
      if (input->shape[axis] < 0)
        wanted[name] = flags.sizes.contains(name) ? flags.sizes.at(name) : 1;
    }
  }
  const std::string flag =
      "--size " + absl::StrJoin(wanted, ",", absl::PairFormatter("="));
  for (const auto& [name, unused] : flags.sizes) {
    if (wanted.contains(name)) continue;
    return Invalid("--size: the program has no dynamic size '", name, "'. ",
                   wanted.empty() ? "Leave it out, or name sizes with --input"
                                  : "Write it like " + flag);
  }
  if (flags.chunk > 0 || wanted.size() == flags.sizes.size())
    return absl::OkStatus();
  return Invalid(
      "the program has dynamic sizes. Pass a .npy file for each input, or give "
      "them all, as in ",
      flag);
}

// Zeros may stand for padding and for empty rows, which cost nothing. So this
// gives ones, and a vector of integers gets the length of the sequence.
Arrays AsFullRows(Arrays inputs, const Ports& ports, const Sizes& sizes) {
  for (size_t k = 0; k < inputs.size(); ++k) {
    Array& array = inputs[k];
    Sizes others = sizes;
    if (array.shape.size() == 1) others.erase(ports[k]->size_names[0]);
    const bool is_length = array.shape.size() == 1 && !array.IsFloat() &&
                           array.dtype != RNNVM_BOOL && others.size() == 1;
    for (int64_t index = 0; index < array.Count(); ++index) {
      if (array.IsFloat()) {
        array.SetReal(index, 1);
      } else {
        array.SetInteger(index, is_length ? others.begin()->second : 1);
      }
    }
  }
  return inputs;
}

absl::StatusOr<Arrays> InputsToTime(Runner& runner, Arrays given,
                                    const Flags& flags) {
  if (!given.empty()) return runner.Arrange(std::move(given));
  RNNVM_RETURN_IF_ERROR(CheckSizes(runner, flags));
  RNNVM_ASSIGN_OR_RETURN(Arrays zeros, runner.Zeros(flags.sizes));
  if (flags.sizes.empty()) return zeros;
  Arrays full = AsFullRows(zeros, runner.inputs(), flags.sizes);
  // The integers may be indices instead, and out of range.
  return runner.RunOnce(full).ok() ? full : zeros;
}

// The microseconds of each call, sorted. It stops at either limit.
absl::StatusOr<std::vector<double>> TimeCalls(Runner& runner,
                                              std::vector<CallArguments>& calls,
                                              int64_t runs, double seconds) {
  std::vector<double> times;
  const Clock::time_point begin = Clock::now();
  do {
    CallArguments& arguments = calls[times.size() % calls.size()];
    const Clock::time_point start = Clock::now();
    RNNVM_RETURN_IF_ERROR(runner.Call(arguments));
    times.push_back(SecondsSince(start) * 1e6);
  } while (times.size() < runs && SecondsSince(begin) < seconds);
  std::sort(times.begin(), times.end());
  return times;
}

absl::StatusOr<std::vector<ProfileRow>> ProfileCalls(Runner& runner,
                                                     CallArguments& arguments) {
  const vm::ProgramSummary summary = vm::Summarize(runner.program());
  std::vector<ProfileRow> rows(summary.instructions.size());
  double calls = 0;
  double total = 0;
  const Clock::time_point begin = Clock::now();
  do {
    RNNVM_ASSIGN_OR_RETURN(const auto events, runner.Profile(arguments));
    for (const vm::ProfileEvent& event : events) {
      ProfileRow& row = rows[event.instruction];
      row.instruction = event.instruction;
      row.kernel = event.kernel;
      row.executions += 1;
      row.microseconds += event.duration_ns / 1e3;
      row.flops += event.flops;
      total += event.duration_ns / 1e3;
    }
    calls += 1;
  } while (SecondsSince(begin) < kProfileSeconds);
  std::erase_if(rows,
                [](const ProfileRow& row) { return row.executions == 0; });
  for (ProfileRow& row : rows) {
    row.opcode = summary.instructions[row.instruction].opcode;
    row.source = summary.instructions[row.instruction].source;
    row.layer = summary.instructions[row.instruction].layer;
    row.share = total > 0 ? row.microseconds / total : 0;
    row.executions /= calls;
    row.microseconds /= calls;
    row.flops /= calls;
  }
  std::stable_sort(rows.begin(), rows.end(),
                   [](const ProfileRow& a, const ProfileRow& b) {
                     return a.share > b.share;
                   });
  return rows;
}

void Print(const BenchReport& report, std::ostream& out) {
  out << absl::StrFormat(
      "median %.2f us, min %.2f us, p99 %.2f us over %d calls; %sB of memory\n",
      report.median_us, report.min_us, report.p99_us, report.runs,
      WithPrefix(report.memory_bytes));
  if (report.profile.empty()) return;
  out << absl::StrFormat("\n%6s %10s %6s %8s %6s  %-14s %-29s %s\n", "share",
                         "us", "times", "GFLOP/s", "index", "instruction",
                         "kernel", "layer or source");
  for (const ProfileRow& row : report.profile) {
    const double rate =
        row.microseconds > 0 ? row.flops / row.microseconds / 1e3 : 0;
    out << absl::StrFormat(
        "%5.1f%% %10.2f %6.0f %8.1f %6d  %-14s %-29s %s\n", 100 * row.share,
        row.microseconds, row.executions, rate, row.instruction, row.opcode,
        row.kernel, PlainText(row.layer.empty() ? row.source : row.layer));
  }
}

}  // namespace

absl::Status Bench(const Flags& flags, const Io& io) {
  RNNVM_ASSIGN_OR_RETURN(Arrays given, ReadInputs(flags, io));
  RNNVM_ASSIGN_OR_RETURN(Runner runner, Runner::Open(flags, given, io));
  RNNVM_ASSIGN_OR_RETURN(const Arrays inputs,
                         InputsToTime(runner, std::move(given), flags));
  RNNVM_ASSIGN_OR_RETURN(const auto pieces,
                         PiecesToTime(runner, inputs, flags.chunk));
  std::vector<CallArguments> calls;
  for (const Arrays& piece : pieces) {
    RNNVM_ASSIGN_OR_RETURN(calls.emplace_back(), runner.Prepare(piece));
  }
  CallArguments& arguments = calls[0];

  const int64_t runs = flags.runs > 0 ? flags.runs : kMaxTimedRuns;
  const double seconds =
      flags.runs > 0 ? std::numeric_limits<double>::infinity() : flags.seconds;
  RNNVM_RETURN_IF_ERROR(
      TimeCalls(runner, calls, runs, std::min(seconds, kWarmUpSeconds))
          .status());
  RNNVM_ASSIGN_OR_RETURN(const auto times,
                         TimeCalls(runner, calls, runs, seconds));
  BenchReport report{.runs = static_cast<int64_t>(times.size()),
                     .median_us = times[times.size() / 2],
                     .min_us = times.front(),
                     .p99_us = times[times.size() * 99 / 100],
                     .max_us = times.back(),
                     .memory_bytes = rnnvm_context_memory(&runner.context())};
  if (flags.profile) {
    RNNVM_ASSIGN_OR_RETURN(report.profile, ProfileCalls(runner, arguments));
  }
  if (io.output_file.is_wanted()) {
    RNNVM_ASSIGN_OR_RETURN(const auto events, runner.Profile(arguments));
    RNNVM_RETURN_IF_ERROR(
        io.output_file.Write(ToTrace(events, vm::Summarize(runner.program()))));
  }
  if (flags.json) {
    io.out << ToJson(report);
  } else {
    Print(report, io.out);
  }
  return absl::OkStatus();
}

}  // namespace rnnvm::cli
