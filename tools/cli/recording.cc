#include "tools/cli/recording.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "compiler/import/common/status_macros.h"
#include "tools/cli/progress.h"

namespace rnnvm::cli {
namespace {

int64_t WholeHops(int64_t length, int64_t hop) {
  return (length + hop - 1) / hop * hop;
}

// Whether a size of the output is computed from the length of a piece.
bool GrowsWithPiece(const Runner& runner, const Arrays& inputs,
                    const rnnvm_tensor_info& output) {
  const auto timed = std::ranges::find_if(
      inputs, [](const Array& x) { return x.time_axis >= 0; });
  const char* length =
      runner.inputs()[timed - inputs.begin()]->size_names[timed->time_axis];
  return std::any_of(output.size_names, output.size_names + output.rank,
                     [&](const char* size) {
                       return absl::StrContains(size, '*') &&
                              absl::StrContains(size, length);
                     });
}

// Joins the outputs along time. One that has no such axis is as of the end.
absl::StatusOr<Arrays> RunPieces(Runner& runner, const Arrays& inputs,
                                 int64_t chunk, const Io& io) {
  RNNVM_ASSIGN_OR_RETURN(const int64_t length,
                         RecordingLength(runner, inputs, chunk));
  Arrays wholes(runner.outputs().size());
  Progress progress(io.terminal, (length + chunk - 1) / chunk);
  for (int64_t begin = 0; begin < length; begin += chunk) {
    progress.Show(begin / chunk);
    const int64_t count = std::min(chunk, length - begin);
    RNNVM_ASSIGN_OR_RETURN(Arrays results,
                           runner.RunOnce(PieceOf(inputs, begin, count)));
    for (size_t k = 0; k < wholes.size(); ++k) {
      if (results[k].time_axis < 0) {
        if (GrowsWithPiece(runner, inputs, *runner.outputs()[k]))
          return Invalid(
              "--chunk cannot join output '", results[k].name,
              "', which merges time into the batch. Reshape it in the model.");
        wholes[k] = std::move(results[k]);
        continue;
      }
      if (begin == 0)
        wholes[k] = results[k].Slice(0, results[k].length() * length / count);
      if (wholes[k].Slice(0, 0).shape != results[k].Slice(0, 0).shape)
        return Invalid("--chunk cannot join output '", results[k].name,
                       "', whose other sizes change. Run it without --chunk.");
      wholes[k].Overwrite(results[k].length() * begin / count, results[k]);
    }
  }
  return wholes;
}

// A stream takes a sound in whole hops, so silence completes the last.
absl::StatusOr<Arrays> StreamSound(Runner& runner, const Arrays& inputs,
                                   int64_t chunk, int rate, const Io& io) {
  constexpr int64_t kUsualChunk = 4096;
  const int64_t hop = rnnvm_program_hop(&runner.program());
  if (chunk == 0) chunk = WholeHops(kUsualChunk, hop);
  RNNVM_ASSIGN_OR_RETURN(const int64_t length,
                         RecordingLength(runner, inputs, chunk));
  const int64_t padded = WholeHops(length, hop);
  RNNVM_ASSIGN_OR_RETURN(
      Arrays outputs, RunPieces(runner, PieceOf(inputs, 0, padded), chunk, io));
  for (Array& output : outputs) {
    if (output.time_axis < 0) continue;
    output.sound.rate = static_cast<int>(
        std::min<int64_t>(output.length() * rate / padded, INT32_MAX));
    output = output.Slice(0, output.length() * length / padded);
  }
  return outputs;
}

// Padding changes a length a little, and resampling by a whole factor.
absl::StatusOr<Arrays> RunWholeSound(Runner& runner, const Arrays& inputs,
                                     const Array& sound) {
  RNNVM_ASSIGN_OR_RETURN(Arrays outputs, runner.RunOnce(inputs));
  for (Array& output : outputs) {
    if (output.shape.empty() || output.Count() == 0) continue;
    const double ratio = static_cast<double>(std::ranges::max(output.shape)) /
                         static_cast<double>(sound.length());
    const double factor =
        ratio >= 1 ? std::round(ratio) : 1 / std::round(1 / ratio);
    output.sound.rate = static_cast<int>(
        std::min<double>(sound.sound.rate * factor, INT32_MAX));
  }
  return outputs;
}

}  // namespace

absl::StatusOr<int64_t> RecordingLength(const Runner& runner,
                                        const Arrays& inputs, int64_t chunk) {
  const int64_t hop = rnnvm_program_hop(&runner.program());
  if (hop == 0)
    return Invalid("--chunk needs a stream. Compile the model with --stream.");
  if (chunk % hop != 0)
    return Invalid("--chunk is ", chunk,
                   ", but must be a multiple of the hop, ", hop, ".");
  int64_t length = 0;
  for (const Array& input : inputs) {
    if (input.time_axis < 0) continue;
    if (length > 0 && input.length() != length)
      return Invalid("input '", input.name, "' has ", input.length(),
                     " positions, but another has ", length,
                     ". Cut them to one length.");
    length = input.length();
  }
  if (length == 0)
    return Invalid(
        "there is no recording to cut into pieces. Check the inputs' shapes.");
  return length;
}

Arrays PieceOf(const Arrays& inputs, int64_t begin, int64_t count) {
  Arrays piece;
  for (const Array& input : inputs)
    piece.push_back(input.time_axis < 0 ? input : input.Slice(begin, count));
  return piece;
}

absl::StatusOr<Arrays> RunRecording(Runner& runner, Arrays given,
                                    const Flags& flags, const Io& io) {
  RNNVM_ASSIGN_OR_RETURN(const Arrays inputs, runner.Arrange(std::move(given)));
  const auto sound = std::ranges::find_if(inputs, &Array::IsSound);
  if (sound == inputs.end()) {
    if (flags.chunk > 0) return RunPieces(runner, inputs, flags.chunk, io);
    return flags.steps ? runner.RunSteps(inputs) : runner.RunOnce(inputs);
  }
  if (flags.steps)
    return Invalid(
        "--steps takes arrays. Cut a sound into pieces with --chunk.");
  const auto start = std::chrono::steady_clock::now();
  const bool streams =
      flags.chunk > 0 || rnnvm_program_hop(&runner.program()) > 0;
  RNNVM_ASSIGN_OR_RETURN(
      Arrays outputs,
      streams ? StreamSound(runner, inputs, flags.chunk, sound->sound.rate, io)
              : RunWholeSound(runner, inputs, *sound));
  for (Array& output : outputs) output.sound.encoding = sound->sound.encoding;
  const std::chrono::duration<double> taken =
      std::chrono::steady_clock::now() - start;
  const double seconds =
      static_cast<double>(sound->length()) / sound->sound.rate;
  if (io.terminal != nullptr) {
    io.err << absl::StrFormat(
        "%.2f s of sound in %.3f s: real-time factor %.3g\n", seconds,
        taken.count(), taken.count() / seconds);
  }
  return outputs;
}

}  // namespace rnnvm::cli
