// --weights int8 on hard inputs, and weights that come quantized.

#include <gtest/gtest.h>
#include <cmath>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using compiler::WeightType;
using ir::Builder;
using ir::Value;

constexpr int64_t kSteps = 12;

// A GRU whose input weights are `input_weights`[features, 3 * 96].
Model GruWith(const Tensor& input_weights) {
  return [=](Builder& b) {
    const Value x =
        b.AddInput("x", DType::kF32, {kSteps, 1, input_weights.shape[0]});
    ir::RecurrentLayer layer = Layer(b, cell::kGru, x, 96);
    layer.input_weights = b.Transpose(
        b.Floats(input_weights.shape, input_weights.values), {1, 0});
    layer.hidden_weights = b.Mul(layer.hidden_weights, b.Scalar(0.2));
    b.AddOutput("y", b.Recurrence(layer).y);
  };
}

// Relative, in the 2-norm. NaN if either output has one.
float Int8Error(const Tensor& weights, const Tensor& x) {
  const Model model = GruWith(weights);
  const Tensor want = Outputs(Compile(model), {x})[0];
  const Tensor got =
      Outputs(Compile(model, {.weights = WeightType::kInt8}), {x})[0];
  float error = 0;
  float signal = 0;
  for (size_t k = 0; k < want.values.size(); ++k) {
    error = std::hypot(error, got.values[k] - want.values[k]);
    signal = std::hypot(signal, want.values[k]);
  }
  return error / signal;
}

TEST(Int8, AnUnscaledOrInfiniteFeatureCostsNoMoreThanCleanData) {
  // The narrow matrix is widened again when it is packed.
  for (const int64_t features : {7, 80}) {
    const Tensor weights = RandomTensor({features, 288}, 1, 0.1);
    const Tensor x = RandomTensor({kSteps, 1, features}, 2);
    const float clean = Int8Error(weights, x);
    EXPECT_GT(clean, 0);
    EXPECT_LT(clean, 0.01);
    for (const float factor : {1000.0F, 0.001F}) {
      Tensor matched = weights;
      Tensor unscaled = x;
      for (int k = 0; k < 288; ++k) matched.values[3 * 288 + k] /= factor;
      for (int t = 0; t < kSteps; ++t)
        unscaled.values[t * features + 3] *= factor;
      EXPECT_LT(Int8Error(matched, unscaled), 1.3 * clean) << factor;
    }
    Tensor silent = x;
    silent.values[2 * features + 5] = -INFINITY;
    Tensor with_tiny = weights;
    with_tiny.values[5 * 288 + 200] = 1e-6;
    EXPECT_LT(Int8Error(with_tiny, silent), 1.3 * clean);
  }
}

TEST(Weights, TooManyAreRefusedWithTheLargestTypeThatFits) {
  const Model model = [](Builder& b) {
    const Value words = b.AddInput("words", DType::kI64, {3});
    b.AddOutput("y", b.Gather(Weights(b, {100, 100}, 1), words, 0));
  };
  const auto refusal = [&](double limit, WeightType type) {
    return std::string(
        TryCompile(model, {.weights = type, .most_weight_bytes = limit})
            .status()
            .message());
  };
  EXPECT_EQ(CountOf(refusal(3e4, WeightType::kAuto),
                    "is 3e-05 GB. Use --weights f16"),
            1);
  EXPECT_EQ(refusal(3e4, WeightType::kF16), "");
  EXPECT_EQ(CountOf(refusal(1.5e4, WeightType::kF16), "Use --weights int8"), 1);
  EXPECT_EQ(refusal(1.5e4, WeightType::kInt8), "");
  EXPECT_EQ(CountOf(refusal(9e3, WeightType::kAuto), "Use a smaller model"), 1);
}

TEST(Weights, AnEmbeddingOutOfRangeStaysInFloats) {
  const Model model = [](Builder& b) {
    const Value table = b.Floats({2, 2}, {1e6, 1, -INFINITY, 0.3});
    b.AddOutput("y", b.Gather(table, b.AddInput("words", DType::kI64, {1}), 0));
  };
  for (const WeightType type : {WeightType::kF16, WeightType::kInt8}) {
    EXPECT_EQ(CountOf(TryCompile(model, {.weights = type})->warnings.at(0),
                      "keeps f32"),
              1);
    EXPECT_EQ(
        Outputs(Compile(model, {.weights = type}), {Integers({1}, {1})})[0]
            .values,
        std::vector<float>({-INFINITY, 0.3}));
  }
}

TEST(Int8, AMatrixOfMostlyTinyWeightsStaysInFloats) {
  Tensor weights = RandomTensor({96, 288}, 1, 1e-4);
  for (int k = 0; k < 288; ++k) weights.values[k % 96 * 288 + k] = 1;
  const auto compiled =
      TryCompile(GruWith(weights), {.weights = WeightType::kInt8});
  ASSERT_TRUE(compiled.ok());
  ASSERT_EQ(compiled->warnings.size(), 1);
  EXPECT_EQ(CountOf(compiled->warnings[0], "keeps f32"), 1);
  EXPECT_LT(Int8Error(weights, RandomTensor({kSteps, 1, 96}, 2)), 0.01);
}

TEST(Int8, QuantizedWeightsKeepTheirBytesAndOthersTheirFloats) {
  const auto dense = [](bool on_grid) -> Model {
    return [=](Builder& b) {
      Tensor weights = RandomTensor({200, 40}, 1, 127);
      weights.values[0] = -128;
      for (float& weight : weights.values)
        weight = 3e-4F * (on_grid ? std::round(weight) : weight);
      b.graph().is_quantized = true;
      b.AddOutput("y", b.MatMul(b.AddInput("x", DType::kF32, {2, 200}),
                                b.Floats(weights.shape, weights.values)));
    };
  };
  const std::vector<Tensor> x = {RandomTensor({2, 200}, 2)};
  for (const bool on_grid : {true, false}) {
    const Program kept = Compile(dense(on_grid));
    const Program floats =
        Compile(dense(on_grid), {.weights = WeightType::kF32});
    EXPECT_EQ(kept.bytes().size() < floats.bytes().size() / 3, on_grid);
    ExpectClose(Outputs(kept, x), Outputs(floats, x));
  }
}

}  // namespace

}  // namespace rnnvm::test
