#include "tools/cli/layer_errors.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/ir/constants.h"
#include "compiler/passes/layers.h"
#include "kernels/reference/kernels.h"
#include "tools/cli/recording.h"
#include "tools/cli/relative_error.h"
#include "tools/cli/reports.h"
#include "tools/cli/text.h"

namespace rnnvm::cli {
namespace {

// One operand of a layer, with its node in the model. Other exports of a model
// may order a product's rows differently, but never a recurrence's.
using Tap = std::tuple<std::string, std::string, int>;

struct Written {
  std::vector<int64_t> shape;
  std::vector<float> elements;
};
// All that each tap gave, in order.
using Recording = std::map<Tap, std::vector<Written>>;

using LayerErrors = std::map<std::string, RelativeError>;

// Runs the inputs through a program, and shows `see` what its layers write.
using Watch = std::function<absl::Status(
    Runner&, const std::function<void(const Tap&, const Tensor&)>& see)>;

// With `corrects`, the reference's result replaces each layer's, so that no
// layer inherits an error.
absl::StatusOr<LayerErrors> Compare(const Watch& watch, Runner& runner,
                                    const Recording& recording, bool corrects) {
  LayerErrors errors;
  std::map<Tap, size_t> counts;
  RNNVM_RETURN_IF_ERROR(watch(runner, [&](const Tap& tap, const Tensor& got) {
    const size_t turn = counts[tap]++;
    const auto found = recording.find(tap);
    if (found == recording.end() || turn >= found->second.size()) return;
    const Written& want = found->second[turn];
    if (want.shape != ir::SizesOf(got)) return;
    RelativeError& error = errors[std::get<0>(tap)];
    const std::vector<float> elements = ir::ReadElements<float>(got);
    for (size_t k = 0; k < elements.size(); ++k)
      error.Add(elements[k], want.elements[k]);
    if (!corrects) return;
    const std::array tensors = {
        got, ir::DenseTensor(want.elements.data(), DType::kF32, want.shape)};
    kernels::reference::Copy({.tensors = tensors});
  }));
  return errors;
}

// A pattern for the layer that is safe to paste between quotes in any shell.
std::string PatternFor(const std::string& title) {
  std::string pattern(passes::LayerName(title));
  std::ranges::replace_if(
      pattern,
      [](char c) {
        return !absl::ascii_isalnum(c) &&
               std::string_view(" ./:_-").find(c) == std::string_view::npos;
      },
      '?');
  if (pattern.starts_with('-')) pattern[0] = '?';
  return pattern;
}

void PrintErrors(const vm::ProgramSummary& summary, const LayerErrors& own,
                 const LayerErrors& so_far, std::ostream& out) {
  const auto worst = std::ranges::max_element(
      own, {}, [](const auto& entry) { return entry.second.value(); });
  const bool differs = worst->second.value() > 0;
  bool is_compact = false;
  out << "Relative error of each layer, on exact inputs and in the whole run:\n"
      << absl::StrFormat("%10s %10s  %-7s %s\n", "own", "so far", "weights",
                         "layer");
  for (const vm::InstructionSummary* first : LayersOf(summary)) {
    const auto text = [&](const LayerErrors& errors) {
      return errors.contains(first->layer)
                 ? absl::StrFormat("%.3g", errors.at(first->layer).value())
                 : "-";
    };
    const bool is_worst = differs && first->layer == worst->first;
    is_compact |= is_worst && first->weight_type != "f32";
    out << absl::StrFormat("%10s %10s  %-7s %s%s\n", text(own), text(so_far),
                           first->weight_type, PlainText(first->layer),
                           is_worst ? "  <- largest" : "");
  }
  if (is_compact)
    out << "To keep that layer exact, add: --weights \""
        << PatternFor(worst->first) << "=f32\"\n";
}

}  // namespace

absl::Status ReportLayerErrors(Runner& runner, Runner& reference,
                               const Arrays& inputs, const Flags& flags,
                               const Io& io) {
  const Watch watch = [&](Runner& side, const auto& see) -> absl::Status {
    const vm::ProgramSummary summary = vm::Summarize(side.program());
    RNNVM_RETURN_IF_ERROR(side.Restart(flags.run));
    const auto watcher = vm::WatchLayers(
        side.context(), [&](int at, int operand, const Tensor& tensor) {
          const vm::InstructionSummary& instruction = summary.instructions[at];
          see({instruction.layer,
               instruction.opcode == "Recurrence" ? "" : instruction.source,
               operand},
              tensor);
        });
    const absl::Status status =
        RunRecording(side, inputs, flags,
                     {io.input_files, io.output_file, io.out, io.err})
            .status();
    // The context must not outlive its watcher.
    RNNVM_RETURN_IF_ERROR(side.Restart(flags.run));
    return status;
  };
  Recording recording;
  RNNVM_RETURN_IF_ERROR(
      watch(reference, [&](const Tap& tap, const Tensor& tensor) {
        recording[tap].push_back(
            {ir::SizesOf(tensor), ir::ReadElements<float>(tensor)});
      }));
  RNNVM_ASSIGN_OR_RETURN(const LayerErrors own,
                         Compare(watch, runner, recording, /*corrects=*/true));
  RNNVM_ASSIGN_OR_RETURN(const LayerErrors so_far,
                         Compare(watch, runner, recording, /*corrects=*/false));
  if (own.empty())
    return Invalid(
        "--layers found no layer that both programs run. Compile both from one "
        "model with this release, or leave out --layers.");
  PrintErrors(vm::Summarize(runner.program()), own, so_far, io.out);
  return absl::OkStatus();
}

}  // namespace rnnvm::cli
