// Eight threads share the demo program, from before its weights are packed, and
// must each give what a single thread does.

#include <array>
#include <cmath>
#include <cstdio>
#include <thread>
#include <vector>

#include "rnnvm/rnnvm.hpp"

namespace {

std::vector<float> Answers(const rnnvm::Program& program, int seed) {
  rnnvm::Result<rnnvm::Context> context = program.CreateContext();
  std::vector<float> answers;
  for (int length = 1; length < 100; ++length) {
    std::vector<float> samples(length);
    for (int t = 0; t < length; ++t) samples[t] = std::sin(0.1F * seed * t);
    rnnvm_output output = {};
    if (!context->Run(rnnvm::Input(samples, {1, length, 1}), output)) return {};
    for (const float x : rnnvm::Elements<float>(output)) answers.push_back(x);
  }
  return answers;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const rnnvm::Program program = *rnnvm::Program::Load(argv[1]);
  std::array<std::vector<float>, 8> answers;
  {
    std::vector<std::jthread> threads;
    for (int k = 0; k < 8; ++k) {
      threads.emplace_back([&, k] { answers[k] = Answers(program, k); });
    }
  }
  int agreed = 0;
  for (int k = 0; k < 8; ++k) {
    agreed += !answers[k].empty() && answers[k] == Answers(program, k) ? 1 : 0;
  }
  std::printf("%d agree\n", agreed);
}
