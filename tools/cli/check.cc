#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/import/common/file.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/detect_format.h"
#include "tools/cli/commands.h"
#include "tools/cli/layer_errors.h"
#include "tools/cli/numpy_format.h"
#include "tools/cli/recording.h"
#include "tools/cli/relative_error.h"
#include "tools/cli/runner.h"
#include "tools/cli/text.h"

namespace rnnvm::cli {
namespace {

constexpr double kDefaultRtol = 1e-4;
constexpr double kDefaultAtol = 1e-5;

struct Difference {
  double largest = 0;
  RelativeError relative;
  int64_t outside = 0;  // Elements beyond the tolerance.
  int64_t first_outside = 0;
};

// Compares the elements from `begin` to `end`. Integers must be equal.
Difference Measure(const Array& got, const Array& want, int64_t begin,
                   int64_t end, const Flags& flags) {
  Difference difference;
  for (int64_t index = begin; index < end; ++index) {
    const double theirs = want.RealAt(index);
    const double error = difference.relative.Add(got.RealAt(index), theirs);
    difference.largest = std::max(difference.largest, error);
    const double allowed = flags.atol.value_or(kDefaultAtol) +
                           flags.rtol.value_or(kDefaultRtol) * std::abs(theirs);
    const bool is_outside = !got.IsFloat() && !want.IsFloat()
                                ? got.IntegerAt(index) != want.IntegerAt(index)
                                : std::isinf(error) || error > allowed;
    if (!is_outside) continue;
    if (difference.outside == 0) difference.first_outside = index;
    ++difference.outside;
  }
  return difference;
}

// Shows whether the error grows as a stream goes on.
void ReportDrift(const Array& got, const Array& want, const Flags& flags,
                 std::ostream& out) {
  constexpr int64_t kParts = 4;
  const int64_t calls = got.shape[0];
  if (calls < kParts) return;
  const int64_t per_call = got.Count() / calls;
  for (int64_t part = 0; part < kParts; ++part) {
    const int64_t first = calls * part / kParts;
    const int64_t end = calls * (part + 1) / kParts;
    const Difference difference =
        Measure(got, want, first * per_call, end * per_call, flags);
    out << absl::StrFormat(
        "  calls %d to %d: largest error %.3g, relative error %.3g\n", first,
        end - 1, difference.largest, difference.relative.value());
  }
}

// Picks the arrays of `recorded` by the outputs' names, or else in order.
absl::StatusOr<Arrays> MatchOutputs(const Arrays& outputs,
                                    const Arrays& recorded) {
  const std::vector<std::string> members = MemberNames(outputs);
  Arrays matched;
  for (size_t index = 0; index < outputs.size(); ++index) {
    auto found = std::ranges::find(recorded, members[index], &Array::name);
    if (found == recorded.end())
      found = std::ranges::find(recorded, outputs[index].name, &Array::name);
    if (found != recorded.end()) matched.push_back(*found);
  }
  if (matched.size() == outputs.size()) return matched;
  if (recorded.size() == outputs.size()) return recorded;
  return Invalid("there are ", recorded.size(),
                 " arrays to compare with, but the program's outputs are: ",
                 absl::StrJoin(members, ", "),
                 ". Give one for each, by name or in order.");
}

absl::StatusOr<Arrays> Outputs(Runner& runner, const Flags& flags,
                               const Arrays& inputs, const Io& io) {
  RNNVM_ASSIGN_OR_RETURN(Arrays outputs,
                         RunRecording(runner, inputs, flags, io));
  const int64_t delay = rnnvm_program_delay(&runner.program());
  for (Array& output : outputs) {
    if (flags.chunk == 0 || output.time_axis < 0) continue;
    if (output.length() <= delay)
      return Invalid("output '", output.name, "' ends within its delay of ",
                     delay, ". Give a longer recording.");
    output = output.Slice(delay, output.length() - delay);
  }
  return outputs;
}

// Cuts the whole sequence's answer to the part that a stream has given.
void DropTail(Array& want, const Array& got, std::ostream& out) {
  if (got.time_axis < 0 || want.shape.size() != got.shape.size()) return;
  want.time_axis = got.time_axis;
  if (want.length() <= got.length()) return;
  out << absl::StrFormat(
      "%s: the last %d of %d positions are still in the stream, and are not "
      "compared\n",
      PlainText(got.name), want.length() - got.length(), want.length());
  want = want.Slice(0, got.length());
}

// The flags for the file that --against names.
Flags ReferenceFlags(Flags flags, const compiler::File& other) {
  // It keeps f32 weights. A layer's result is the same tensor on both sides
  // only if scales are folded alike, which depends on whether there are halves.
  compiler::Options& options = flags.compile;
  const bool folds_for_halves = flags.layers && options.MayStoreHalves();
  options.weights = folds_for_halves ? compiler::WeightType::kF16
                                     : compiler::WeightType::kF32;
  options.layer_weights.clear();
  if (folds_for_halves)
    options.layer_weights = {{"*", compiler::WeightType::kF32}};
  // Pieces are compared with one call on the whole recording.
  if (std::exchange(flags.chunk, 0) > 0) {
    flags.compile.stream = false;
    flags.compile.delay = 0;
  }
  if (compiler::IsCompiledProgram(other.bytes)) flags.compile = {};
  return flags;
}

}  // namespace

absl::Status Check(const Flags& flags, const Io& io) {
  RNNVM_ASSIGN_OR_RETURN(const Arrays inputs, ReadInputs(flags, io));
  RNNVM_ASSIGN_OR_RETURN(compiler::File file,
                         io.input_files.Read(flags.program));
  std::optional<compiler::File> other;
  if (!flags.against.empty()) {
    RNNVM_ASSIGN_OR_RETURN(other, io.input_files.Read(flags.against));
  }
  // The compiler's flags go to whichever sides are models.
  Flags own = flags;
  if (other && compiler::IsCompiledProgram(file.bytes) &&
      !compiler::IsCompiledProgram(other->bytes))
    own.compile = {};
  if (flags.layers && flags.run.device == RNNVM_DEVICE_CUDA)
    return Invalid("--layers cannot read a GPU's memory. Use --device cpu.");
  RNNVM_ASSIGN_OR_RETURN(Runner runner,
                         Runner::Open(std::move(file), own, inputs, io));
  RNNVM_ASSIGN_OR_RETURN(const Arrays outputs,
                         Outputs(runner, own, inputs, io));
  Arrays recorded;
  if (other) {
    const Flags theirs = ReferenceFlags(flags, *other);
    RNNVM_ASSIGN_OR_RETURN(Runner reference,
                           Runner::Open(*std::move(other), theirs, inputs, io));
    RNNVM_ASSIGN_OR_RETURN(recorded, Outputs(reference, theirs, inputs, io));
    if (flags.layers)
      RNNVM_RETURN_IF_ERROR(
          ReportLayerErrors(runner, reference, inputs, flags, io));
  } else {
    RNNVM_ASSIGN_OR_RETURN(recorded, ReadArrays(flags.expect, io.input_files));
  }
  RNNVM_ASSIGN_OR_RETURN(Arrays wanted, MatchOutputs(outputs, recorded));
  const bool judges = flags.against.empty() || flags.rtol || flags.atol;
  absl::Status verdict;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Array& got = outputs[index];
    Array& want = wanted[index];
    if (flags.chunk > 0) DropTail(want, got, io.out);
    if (got.shape != want.shape) {
      return Invalid("output '", got.name, "' is ", got.Type(), ", but ",
                     want.Type(), " is expected");
    }
    const Difference difference = Measure(got, want, 0, got.Count(), flags);
    io.out << absl::StrFormat(
        "%s %s: largest error %.3g, relative error %.3g\n", PlainText(got.name),
        got.Type(), difference.largest, difference.relative.value());
    if (flags.steps) ReportDrift(got, want, flags, io.out);
    if (judges && difference.outside > 0) {
      const int64_t at = difference.first_outside;
      verdict.Update(Invalid("output '", got.name, "': ", difference.outside,
                             " of ", got.Count(),
                             " elements are outside the tolerance. At ",
                             got.PositionOf(at), " it is ", got.TextAt(at),
                             ", but ", want.TextAt(at), " is expected."));
    }
  }
  if (judges && verdict.ok()) io.out << "All outputs match.\n";
  return verdict;
}

}  // namespace rnnvm::cli
