// Prints the speech segments of a WAV file, found by Silero VAD.

#include <array>
#include <cstdio>
#include <optional>
#include <span>
#include <vector>

#include "rnnvm/rnnvm.hpp"
#include "wav.h"

namespace {

constexpr int kRate = 16000;
constexpr int kFrame = 512;
constexpr int kOverlap =
    64;  // The model also sees the end of the frame before.
// Two thresholds, so that a wavering probability does not split a segment.
constexpr float kStartsAt = 0.5F;
constexpr float kEndsBelow = 0.35F;

int Fail(const char* message) {
  std::fprintf(stderr, "%s\n", message);
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    Fail(
        "usage: example_speech_segments VAD.rvm SPEECH.wav\n"
        "Make VAD.rvm from Silero's silero_vad.onnx:\n"
        "  rnnvm compile silero_vad.onnx -o VAD.rvm --input input=B,576 \\\n"
        "      --input state=2,B,128 --bind sr=16000 --state stateN=state");
    return 2;
  }
  const rnnvm::Result<rnnvm::Program> program = rnnvm::Program::Load(argv[1]);
  if (!program) return Fail(program.message());
  rnnvm::Result<rnnvm::Context> context = program->CreateContext();
  if (!context) return Fail(context.message());
  std::optional<std::vector<float>> samples = ReadWav(argv[2], kRate);
  if (!samples) {
    return Fail(
        "cannot read the sound as a mono 16-bit WAV file of 16 kHz. Convert "
        "it: "
        "sox IN -c 1 -b 16 -r 16000 OUT.wav");
  }

  const size_t frames = samples->size() / kFrame;
  samples->insert(samples->begin(), kOverlap, 0);
  const auto seconds = [](size_t frame) {
    return 1.0 * frame * kFrame / kRate;
  };
  std::optional<size_t> start;
  // One step past the end closes an open segment.
  for (size_t frame = 0; frame <= frames; ++frame) {
    std::array<float, 1> speech = {0};
    if (frame < frames) {
      const std::span<const float> window(&(*samples)[frame * kFrame],
                                          kOverlap + kFrame);
      rnnvm_output output = rnnvm::Output(speech);
      const rnnvm::Status status =
          context->Run(rnnvm::Input(window, {1, kOverlap + kFrame}), output);
      if (!status) return Fail(status.message());
    }
    if (!start && speech[0] >= kStartsAt) start = frame;
    if (start && speech[0] < kEndsBelow) {
      std::printf("%.2f %.2f\n", seconds(*start), seconds(frame));
      start.reset();
    }
  }
  return 0;
}
