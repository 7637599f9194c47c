#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using compiler::WeightType;

Context StreamingDemo(WeightType weights) {
  const auto compiled =
      compiler::CompileFile(RNNVM_SOURCE_DIR "/examples/demo/waveform.onnx",
                            {.stream = true, .weights = weights});
  EXPECT_TRUE(compiled.ok()) << compiled.status();
  if (!compiled.ok()) return {};
  return ContextOf(
      *Program::FromBytes(std::as_bytes(std::span(compiled->program))));
}

TEST(LongStream, TheErrorOfCompactWeightsDoesNotGrow) {
  constexpr int kSteps = 100'000;
  constexpr int kPiece = 10;
  constexpr int kWaveLength = 500;
  Tensor signal = RandomTensor({kSteps}, 1, 0.15F);
  for (int t = 0; t < kSteps; ++t) {
    const float phase = static_cast<float>(t % 20) / 20;
    const std::array waves = {std::sin(6.2832F * phase),
                              phase < 0.5F ? 1.0F : -1.0F};
    signal.values[t] += 0.8F * waves[t / kWaveLength % 2];
  }
  for (const WeightType weights : {WeightType::kF16, WeightType::kInt8}) {
    Context exact = StreamingDemo(WeightType::kF32);
    Context compact = StreamingDemo(weights);
    std::array<double, 4> quarter_errors = {};
    for (int t = 0; t < kSteps; t += kPiece) {
      const Tensor piece = {{1, kPiece, 1}, Rows(signal, t, t + kPiece).values};
      const std::vector<float> want = Outputs(exact, {piece}).at(0).values;
      const std::vector<float> got = Outputs(compact, {piece}).at(0).values;
      for (size_t k = 0; k < want.size(); ++k) {
        quarter_errors[t * 4 / kSteps] += std::abs(got[k] - want[k]);
      }
    }
    RecordProperty(weights == WeightType::kF16 ? "f16" : "int8",
                   testing::PrintToString(quarter_errors));
    EXPECT_GT(quarter_errors.front(), 0);
    EXPECT_LT(quarter_errors.back(), 1.5 * quarter_errors.front());
  }
}

}  // namespace
}  // namespace rnnvm::test
