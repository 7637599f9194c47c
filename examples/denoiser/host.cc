// Stands in for a plug-in's host. It plays a noisy tone through the denoiser,
// in blocks that are not its hop, and measures the result.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <numbers>
#include <random>
#include <span>
#include <vector>

#include "denoiser_rvm.h"  // From rnnvm_add_model in CMakeLists.txt.
#include "effect.h"
#include "rnnvm/rnnvm.hpp"

namespace {

constexpr size_t kRate = 16000;
constexpr size_t kBlock = 441;

double Snr(std::span<const float> sound, std::span<const float> clean) {
  double signal = 0;
  double noise = 0;
  for (size_t i = 0; i < clean.size(); ++i) {
    signal += clean[i] * clean[i];
    noise += (sound[i] - clean[i]) * (sound[i] - clean[i]);
  }
  return 10 * std::log10(signal / noise);
}

}  // namespace

int main() {
  const auto program = rnnvm::Program::Borrow(
      std::as_bytes(std::span(denoiser_rvm, denoiser_rvm_size)));
  Effect effect;
  const rnnvm::Status status =
      program ? effect.Prepare(*program) : rnnvm::Status(program);
  if (!status) {
    std::fprintf(stderr, "%s\n", status.message());
    return 1;
  }

  std::mt19937 random(1);
  std::normal_distribution<float> noise(0, 0.05F);
  std::vector<float> clean(2 * kRate);
  // Silence after the end drains the tail.
  std::vector<float> sound(clean.size() + effect.latency());
  for (size_t i = 0; i < clean.size(); ++i) {
    const double phase =
        2 * std::numbers::pi * 220 * static_cast<double>(i) / kRate;
    clean[i] =
        static_cast<float>(0.2 * std::sin(phase) + 0.1 * std::sin(2 * phase));
    sound[i] = clean[i] + noise(random);
  }
  std::printf("Latency, in samples: %d\n", static_cast<int>(effect.latency()));
  std::printf("SNR before, in dB: %.1f\n", Snr(sound, clean));
  for (size_t at = 0; at < sound.size(); at += kBlock)
    effect.Process(
        std::span(sound).subspan(at, std::min(kBlock, sound.size() - at)));
  std::printf("SNR after, in dB: %.1f\n",
              Snr(std::span(sound).subspan(effect.latency()), clean));
  return 0;
}
