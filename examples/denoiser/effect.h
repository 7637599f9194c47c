// Runs a mono --stream program from an audio callback of any block size.

#ifndef RNNVM_EXAMPLES_DENOISER_EFFECT_H_
#define RNNVM_EXAMPLES_DENOISER_EFFECT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "rnnvm/rnnvm.hpp"

class Effect {
 public:
  // Takes all the memory. Call it outside the audio thread, as from a plug-in's
  // prepareToPlay. The program maps samples [1, T] to the same.
  rnnvm::Status Prepare(const rnnvm::Program& program) {
    rnnvm::Result<rnnvm::Context> context = program.CreateContext();
    if (!context) return context;
    context_ = std::move(*context);
    hop_ = program.hop();
    delay_ = program.delay();
    input_.assign(hop_, 0);
    output_.assign(hop_, 0);
    filled_ = 0;
    return context_.Reserve({rnnvm::Shape(RNNVM_F32, {1, hop_})});
  }

  // What to report to the host, in samples. Collecting a hop adds to the delay.
  int64_t latency() const { return hop_ + delay_; }

  // The audio callback. It allocates nothing and takes no lock.
  void Process(std::span<float> block) {
    for (float& sample : block) {
      input_[filled_] = std::exchange(sample, output_[filled_]);
      if (++filled_ < input_.size()) continue;
      filled_ = 0;
      rnnvm_output output = rnnvm::Output(output_);
      if (!context_.Run(rnnvm::Input(input_, {1, hop_}), output))
        std::ranges::fill(output_, 0.0F);
    }
  }

  // For when playback jumps. The audio thread may call it.
  void Reset() {
    context_.ResetState();
    std::ranges::fill(output_, 0.0F);
    filled_ = 0;
  }

 private:
  rnnvm::Context context_;
  int64_t hop_ = 0;
  int64_t delay_ = 0;
  std::vector<float> input_;   // The hop that is being collected.
  std::vector<float> output_;  // The result of the hop before.
  size_t filled_ = 0;
};

#endif  // RNNVM_EXAMPLES_DENOISER_EFFECT_H_
