// Properties of seeded random stacks of recurrent layers.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <random>
#include <vector>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Value;

constexpr int64_t kFeatures = 5;

struct Form {
  bool is_causal = false;  // No reverse direction, and no lengths.
  int64_t steps = -1;      // Dynamic if negative.
};

Value RandomLayer(Builder& b, Value x, Value lengths, std::mt19937& random) {
  const auto kind = static_cast<cell::Kind>(random() % cell::kKindCount);
  const int64_t hidden = 1 + random() % (random() % 4 == 0 ? 150 : 40);
  int seed = static_cast<int>(random() % 1000);
  ir::RecurrentLayer layer = Layer(b, kind, x, hidden, seed);
  int64_t width = hidden;
  // Small weights, so that the recurrence does not amplify rounding.
  const auto damped = [&](const Sizes& shape) {
    return b.Floats(shape, RandomTensor(shape, ++seed, 1.5F / shape[1]).values);
  };
  if (kind == cell::kLstm && random() % 3 == 0) {
    width = 1 + random() % hidden;
    layer.projection = damped({width, hidden});
  }
  const int64_t gates = hidden * cell::GateCount(kind);
  layer.input_weights = damped({gates, x.dim(2).constant_term()});
  layer.hidden_weights = damped({gates, width});
  if (cell::IsLstm(kind) && random() % 3 == 0)
    layer.peepholes = Weights(b, {3, hidden}, seed);
  if (random() % 4 == 0) layer.input_bias = layer.hidden_bias = {};
  if (random() % 4 == 0) layer.clip = 0.7F;
  if (random() % 2 == 0)
    layer.initial_h =
        b.BroadcastTo(Weights(b, {width}, seed), {x.dim(1), width});
  layer.lengths = lengths;
  const Value forward = b.Recurrence(layer).y;
  if (!lengths || random() % 2 == 0) return forward;
  layer.reverse = true;
  return b.Concat({forward, b.Recurrence(layer).y}, 2);
}

class RandomLayers : public testing::TestWithParam<int> {
 protected:
  // Maps x[T, B, kFeatures] and, unless causal, lengths[B] to y[T, B, 3].
  static Model ModelOf(Form form) {
    return [form](Builder& b) {
      std::mt19937 random(GetParam());
      const ir::Expr steps = form.steps < 0 ? b.Size("T") : form.steps;
      Value x = b.AddInput("x", DType::kF32, {steps, b.Size("B"), kFeatures});
      const Value lengths =
          form.is_causal ? Value() : b.AddInput("n", DType::kI64, {x.dim(1)});
      for (int layers = 1 + random() % 3; layers > 0; --layers)
        x = RandomLayer(b, x, lengths, random);
      b.AddOutput("y",
                  b.MatMul(x, Weights(b, {x.dim(2).constant_term(), 3}, 1)));
    };
  }

  int64_t Below(int64_t limit) { return random_() % limit; }

  std::vector<Tensor> RaggedBatch(int64_t steps, int64_t batch) {
    std::vector<float> lengths(batch);
    for (float& length : lengths) length = Below(2) == 0 ? steps : Below(steps);
    return {RandomTensor({steps, batch, kFeatures}, GetParam()),
            Integers({batch}, lengths)};
  }

 private:
  std::mt19937 random_{GetParam() + 1000U};
};

// Position `row` of the second axis.
Tensor BatchRow(const Tensor& tensor, int64_t row) {
  const int64_t width = tensor.shape[2];
  Tensor result = {{tensor.shape[0], 1, width}};
  for (int64_t step = 0; step < tensor.shape[0]; ++step) {
    const float* first = &tensor.values[(step * tensor.shape[1] + row) * width];
    result.values.insert(result.values.end(), first, first + width);
  }
  return result;
}

TEST_P(RandomLayers, EveryWayOfRunningAgreesWithTheReference) {
  const int64_t steps = 1 + Below(12);
  const std::vector<Tensor> inputs = RaggedBatch(steps, 1 + Below(11));
  const std::vector<Tensor> expected =
      Outputs(Compile(ModelOf({})), inputs, RNNVM_DEVICE_REFERENCE);
  using enum compiler::Unroll;
  for (const compiler::Unroll unroll : {kAuto, kFull, kNone}) {
    const Program program =
        Compile(ModelOf({.steps = steps}), {.unroll = unroll});
    ExpectClose(Outputs(program, inputs, RNNVM_DEVICE_REFERENCE), expected);
    if (std::getenv("RNNVM_TEST_CUDA") != nullptr) {
      ExpectClose(Outputs(program, inputs, RNNVM_DEVICE_CUDA), expected);
      continue;
    }
    for (const rnnvm_gemm gemm :
         {RNNVM_GEMM_AUTO, RNNVM_GEMM_PACKED, RNNVM_GEMM_BLAS}) {
      for (const int threads : {1, 2, 3}) {
        SCOPED_TRACE(testing::Message()
                     << "unroll " << static_cast<int>(unroll) << ", gemm "
                     << gemm << ", threads " << threads);
        rnnvm_options options = DefaultOptions();
        options.gemm = gemm;
        options.threads = threads;
        Context context = *program.CreateContext(options);
        ExpectClose(Outputs(context, inputs), expected);
      }
    }
  }
}

TEST_P(RandomLayers, PiecesGiveTheWhole) {
  const Tensor x = RandomTensor({30, 1 + Below(5), kFeatures}, GetParam());
  const Model model = ModelOf({.is_causal = true});
  const Tensor whole = Outputs(Compile(model), {x}).at(0);
  Context stream = ContextOf(Compile(model, {.stream = true}));
  for (int64_t begin = 0, end = 0; begin < x.shape[0]; begin = end) {
    end = std::min(begin + Below(9), x.shape[0]);
    ExpectClose(Outputs(stream, {Rows(x, begin, end)}),
                {Rows(whole, begin, end)});
  }
}

TEST_P(RandomLayers, ARowIgnoresItsNeighbours) {
  const int64_t batch = 2 + Below(9);
  const int64_t row = Below(batch);
  const std::vector<Tensor> inputs = RaggedBatch(1 + Below(9), batch);
  std::vector<Tensor> disturbed = RaggedBatch(inputs[0].shape[0], batch);
  disturbed[1].values[row] = inputs[1].values[row];
  for (int64_t k = 0; k < std::ssize(disturbed[0].values); ++k) {
    if (k / kFeatures % batch != row)
      disturbed[0].values[k] =
          k % 7 == 0 ? std::numeric_limits<float>::quiet_NaN() : 1e6F;
  }
  using enum compiler::WeightType;
  for (const compiler::WeightType weights : {kF32, kF16, kInt8}) {
    SCOPED_TRACE(static_cast<int>(weights));
    const Program program = Compile(ModelOf({}), {.weights = weights});
    const Tensor among_others = BatchRow(Outputs(program, inputs).at(0), row);
    ExpectClose({BatchRow(Outputs(program, disturbed).at(0), row)},
                {among_others});
    if (weights == kInt8) continue;  // A rounding may differ between kernels.
    ExpectClose(Outputs(program, {BatchRow(inputs[0], row),
                                  Rows(inputs[1], row, row + 1)}),
                {among_others});
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomLayers, testing::Range(0, 20));

}  // namespace
}  // namespace rnnvm::test
