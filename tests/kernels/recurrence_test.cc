#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "kernels/cpu/blas_loader.h"
#include "kernels/reference/element.h"

#include "platform/float_mode.h"
#include "tests/kernels/harness.h"

namespace rnnvm::kernels::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr auto kSigmoid = static_cast<int64_t>(ActivationKind::kSigmoid);
constexpr auto kTanh = static_cast<int64_t>(ActivationKind::kTanh);

struct Shape {
  int64_t kind = cell::kLstm;
  int64_t steps = 3;
  int64_t batch = 1;
  int64_t inputs = 5;
  int64_t units = 16;
  int64_t projection = 0;
  DType weights = DType::kF32;
  bool any_layout = false;
};

class RecurrenceTest : public KernelTest {
 protected:
  // The paths must not depend on the cache of the machine.
  RecurrenceTest() { settings_.cache_bytes = 2 << 20; }
  Instruction Layer(const Shape& shape) {
    const auto layout = [&] {
      return shape.any_layout ? AnyLayout() : Layout::kDense;
    };
    const double range =
        1 / std::sqrt(static_cast<double>(std::max(shape.units, shape.inputs)));
    const int64_t outputs =
        shape.projection != 0 ? shape.projection : shape.units;
    const int64_t gates = cell::GateCount(shape.kind) * shape.units;
    const int64_t hidden_gates =
        shape.kind == cell::kGruResetBefore ? 2 * shape.units : gates;
    Instruction layer = {
        Opcode::kRecurrence,
        std::vector<Operand>(recurrence::kTensorCount),
        {},
        {shape.kind, Pick({0, 1}), shape.kind == cell::kRnn ? kTanh : kSigmoid,
         kTanh, kTanh},
        {0.2, 0.5, 0.3, 0.7, 0.4, 0.6, kInfinity, -2}};
    std::vector<Operand>& operands = layer.operands;
    const auto matrix = [&](int position, int scale, int64_t rows,
                            int64_t columns) {
      const bool int8 = shape.weights == DType::kI8;
      operands[position] =
          Random({rows, columns}, layout(), int8 ? 127 : range, shape.weights)
              .Constant();
      if (int8)
        operands[scale] = Random({columns}, layout(), range / 127).Constant();
    };
    operands[recurrence::kH] = Random({shape.batch, outputs}, layout());
    if (cell::IsLstm(shape.kind))
      operands[recurrence::kC] = Random({shape.batch, shape.units}, layout());
    operands[recurrence::kY] =
        Random({shape.steps, shape.batch, outputs}, layout());
    operands[recurrence::kX] =
        Random({shape.steps, shape.batch, shape.inputs}, layout());
    matrix(recurrence::kW, recurrence::kWScale, shape.inputs, gates);
    matrix(recurrence::kR, recurrence::kRScale, outputs, hidden_gates);
    if (shape.projection != 0 || hidden_gates != gates)
      matrix(recurrence::kProjection, recurrence::kProjectionScale, shape.units,
             outputs);
    operands[recurrence::kInputBias] = Random({gates}, layout()).Constant();
    operands[recurrence::kHiddenBias] =
        Random({hidden_gates}, layout()).Constant();
    return layer;
  }

  // Also checks which CPU kernel runs the layer.
  testing::AssertionResult MatchesAs(const std::string& kernel,
                                     const Instruction& layer,
                                     Tolerance tolerance = {}) const {
    const std::string chosen =
        TestsCuda() ? kernel : RunOnCpu(layer, settings_).kernel;
    if (chosen != kernel)
      return testing::AssertionFailure()
             << "'" << chosen << "' ran, not '" << kernel << "'";
    return Matches(layer, tolerance);
  }

  // Only AVX-512 has the registers for it.
  static std::string LookaheadKernel() {
    const bool has_it = GetParam() == platform::Isa::kAvx512 ||
                        GetParam() == platform::Isa::kAvx512Vnni;
    return has_it ? "fused gemv lookahead" : "fused gemv";
  }

  void AddLengths(Instruction& layer) {
    const Tensor& x = layer.operands[recurrence::kX].tensor();
    Operand lengths = Random({x.sizes[1]}, AnyLayout(), 1, DType::kI64);
    for (int64_t row = 0; row < x.sizes[1]; ++row) {
      const int64_t length =
          Pick({0, 1, x.sizes[0] / 2, x.sizes[0] - 1, x.sizes[0]});
      At<int64_t>(lengths.tensor(), row) = length;
      // What lies past a length must not matter.
      for (int64_t t = length; t < x.sizes[0]; ++t) At(x, t, row, 0) = NAN;
    }
    layer.operands[recurrence::kLengths] = lengths;
  }

  // Only large matrices stay in a smaller type once they are packed.
  Instruction AnyLayer(DType weights = DType::kF32) {
    Shape shape = {Pick({0, 1, 1, 2, 3, 3, 4}), Pick({1, 2, 7}),
                   Pick({1, 1, 2, 5, 11}), Pick({1, 6, 19}),
                   Pick({1, 4, 9, 16, 23, 50})};
    shape.weights = weights;
    if (weights != DType::kF32 && Coin()) {
      shape.inputs = Pick({19, 131});
      shape.units = 130;
    }
    shape.any_layout = Coin();
    const bool lstm = cell::IsLstm(shape.kind);
    if (lstm) shape.projection = Pick({0, 0, 0, 3, 18});
    Instruction layer = Layer(shape);
    const auto rarely = [&] { return Pick({0, 0, 0, 1}) != 0; };
    for (const int optional :
         {recurrence::kY, recurrence::kInputBias, recurrence::kHiddenBias}) {
      if (rarely()) layer.operands[optional] = Operand();
    }
    if (lstm && rarely())
      layer.operands[recurrence::kPeepholes] =
          Random({3, shape.units}, AnyLayout()).Constant();
    if (rarely()) AddLengths(layer);
    if (rarely()) {
      layer.ints[cell::kGate] = Pick({2, 3, 8, 10});
      layer.ints[cell::kCandidate] = Pick({1, 4, 5, 7, 9});
      layer.ints[cell::kOutput] = Pick({0, 2, 11, 12});
      layer.floats[cell::kClip] = 1.5;
    }
    return layer;
  }
};
RNNVM_INSTANTIATE_FOR_EACH_ISA(RecurrenceTest);

TEST_P(RecurrenceTest, EveryOption) {
  for (int i = 0; i < 200; ++i) ASSERT_TRUE(Matches(AnyLayer()));
}

TEST_P(RecurrenceTest, SmallLayers) {
  for (const int64_t kind : {cell::kLstm, cell::kGru}) {
    for (const int64_t units : {1, 2, 4, 7, 8, 15, 16, 17, 32, 33}) {
      for (const int64_t batch : {1, 2, 3, 4, 7, 33})
        ASSERT_TRUE(Matches(Layer({kind, 4, batch, 3, units})));
    }
  }
}

TEST_P(RecurrenceTest, SeveralBlocksOfSteps) {
  for (const int64_t units : {8, 70}) {
    for (int i = 0; i < 4; ++i) {
      Instruction layer =
          Layer({.steps = 157, .batch = 1 + i % 2 * 2, .units = units});
      if (i >= 2) AddLengths(layer);
      ASSERT_TRUE(Matches(layer));
    }
  }
}

TEST_P(RecurrenceTest, TheShapeChoosesThePath) {
  EXPECT_TRUE(MatchesAs("fused gemv inputs", Layer({})));
  EXPECT_TRUE(MatchesAs("fused gemv", Layer({.inputs = 40})));
  EXPECT_TRUE(MatchesAs("fused gemv inputs", Layer({.batch = 5})));
  EXPECT_TRUE(MatchesAs("fused gemm", Layer({.batch = 5, .units = 70})));
  EXPECT_TRUE(MatchesAs("fused gemm", Layer({.kind = cell::kRnn})));
}

TEST_P(RecurrenceTest, WeightsThatOutgrowTheCacheArePrefetched) {
  for (const cell::Kind kind : {cell::kLstm, cell::kGru}) {
    const Instruction layer = Layer({.kind = kind, .steps = 20, .units = 100});
    settings_.cache_bytes = 64 << 10;
    EXPECT_TRUE(MatchesAs("fused gemv prefetch", layer));
    // They fit, but leave no room for the input weights of a lookahead.
    settings_.cache_bytes = 200 << 10;
    EXPECT_TRUE(MatchesAs("fused gemv", layer));
  }
}

TEST_P(RecurrenceTest, InputGemmsRunAhead) {
  for (int i = 0; i < 30; ++i) {
    Instruction layer = Layer({.kind = Pick({cell::kLstm, cell::kGru}),
                               .steps = Pick({16, 17, 24, 27}),
                               .inputs = Pick({9, 64, 130}),
                               .units = Pick({64, 65, 100}),
                               .any_layout = Coin()});
    if (Coin()) layer.operands[recurrence::kInputBias] = Operand();
    const bool contiguous_y =
        layer.operands[recurrence::kY].tensor().strides[2] == 1;
    ASSERT_TRUE(
        MatchesAs(contiguous_y ? LookaheadKernel() : "fused gemm", layer));
  }
}

TEST_P(RecurrenceTest, ErrorDoesNotBuildUp) {
  for (const int64_t kind : {cell::kLstm, cell::kGru}) {
    EXPECT_TRUE(
        Matches(Layer({.kind = kind, .steps = 3000, .inputs = 1}), {0, 2e-6}));
  }
}

TEST_P(RecurrenceTest, HalfWeights) {
  for (int i = 0; i < 30; ++i) ASSERT_TRUE(Matches(AnyLayer(DType::kF16)));
}

// The reference does not round the activations. MatMulTest checks the integer
// arithmetic itself exactly.
TEST_P(RecurrenceTest, Int8Weights) {
  for (int i = 0; i < 40; ++i)
    ASSERT_TRUE(Matches(AnyLayer(DType::kI8), {0.01, 0.01}));
}

TEST_P(RecurrenceTest, WithOpenBlas) {
  if (!cpu::BuiltWithBlas()) GTEST_SKIP() << "built without OpenBLAS";
  settings_.gemm = RNNVM_GEMM_BLAS;
  EXPECT_EQ(RunOnCpu(Layer({}), settings_).kernel, "fused blas");
  for (int i = 0; i < 40; ++i)
    ASSERT_TRUE(Matches(AnyLayer(i % 4 == 0 ? DType::kI8 : DType::kF32)));
}

TEST_P(RecurrenceTest, ThreadsShareUnitsOrRows) {
  if (!RNNVM_THREADS) GTEST_SKIP() << "This build has no threads.";
  settings_.threads = 3;
  for (const auto& [kernel, shape] : std::vector<std::pair<std::string, Shape>>{
           {"fused gemv by units", {.steps = 5, .units = 150}},
           {LookaheadKernel() + " by units", {.steps = 19, .units = 150}},
           {LookaheadKernel() + " by units",
            {.kind = cell::kGru, .steps = 15, .units = 200}},
           {"fused gemm by units",
            {.kind = cell::kGru, .steps = 5, .batch = 3, .units = 200}},
           {"fused gemm by units",
            {.kind = cell::kGruResetBefore, .steps = 5, .units = 270}},
           {"fused gemm by units",
            {.steps = 5, .batch = 2, .units = 200, .projection = 130}},
           {"fused gemm by rows", {.steps = 5, .batch = 14, .units = 90}},
           {"fused gemv inputs by rows",
            {.steps = 500, .batch = 4, .units = 16}}}) {
    Instruction layer = Layer(shape);
    ASSERT_TRUE(MatchesAs(kernel, layer)) << shape.units << " units";
    AddLengths(layer);
    ASSERT_TRUE(Matches(layer));
  }
  EXPECT_TRUE(Matches(Layer({.steps = 500, .batch = 4, .any_layout = true})));
  EXPECT_TRUE(MatchesAs(
      "fused gemm by units",
      Layer({.steps = 5, .units = 260, .weights = DType::kI8}), {0.01, 0.01}));
}

TEST_P(RecurrenceTest, HugeInputsSaturateAndNanStaysInItsRow) {
  for (const int64_t kind : {cell::kRnn, cell::kLstm, cell::kGru}) {
    for (const int64_t batch : {2, 3}) {
      for (const float value : {kInfinity, -kInfinity, 1e30F, -1e30F, NAN}) {
        const Instruction layer =
            Layer({.kind = kind, .batch = batch, .units = 13});
        At(layer.operands[recurrence::kX].tensor(), 1, 1, 2) = value;
        ASSERT_TRUE(Matches(layer));
      }
    }
  }
}

TEST_P(RecurrenceTest, ADecayingStateSkipsTheDenormals) {
  if (!platform::FloatControl::kCanFlush)
    GTEST_SKIP() << "This target cannot flush them.";
  // With nothing but zeros coming in, each step halves the cell.
  Instruction layer = Layer({.steps = 140});
  layer.ints[cell::kReverse] = 0;
  layer.operands[recurrence::kX] = Operand::Of({140, 1, 5}, {});
  layer.operands[recurrence::kR] = Operand::Of({16, 64}, {}).Constant();
  layer.operands[recurrence::kInputBias] =
      layer.operands[recurrence::kHiddenBias] = Operand();
  const Outcome outcome = RunOnCpu(layer, settings_);
  const std::vector<double> y = outcome.operands[recurrence::kY].Values();
  EXPECT_NE(y[100 * 16], 0);
  for (const double value : y)
    ASSERT_TRUE(value == 0 ||
                std::abs(value) >= std::numeric_limits<float>::min());
  EXPECT_EQ(outcome.operands[recurrence::kC].Values(), std::vector<double>(16));
}

TEST_P(RecurrenceTest, ScratchDoesNotGrowWithTheLength) {
  const auto scratch = [&](int64_t steps) {
    return RunOnCpu(Layer({.steps = steps, .units = 48}), settings_)
        .scratch_bytes;
  };
  EXPECT_LE(scratch(4320), scratch(432));
}

TEST_P(RecurrenceTest, VariableWeightsArePackedOnEachRun) {
  for (int i = 0; i < 80; ++i) {
    const bool blas = i % 4 == 0 && cpu::BuiltWithBlas();
    settings_.gemm = blas ? RNNVM_GEMM_BLAS : RNNVM_GEMM_PACKED;
    Instruction layer = AnyLayer();
    Operand& weight =
        layer.operands[Pick({recurrence::kW, recurrence::kR,
                             recurrence::kProjection, recurrence::kInputBias,
                             recurrence::kHiddenBias, recurrence::kPeepholes})];
    const Tensor& old = weight.tensor();
    if (!old.present) continue;
    weight = Random({old.sizes.begin(), old.sizes.begin() + old.rank},
                    AnyLayout(), 0.2);
    ASSERT_TRUE(RunOnCpu(layer, settings_).kernel.starts_with("fused"));
    ASSERT_TRUE(Matches(layer));
  }
}

TEST_P(RecurrenceTest, FewRowsDoNotRepayPackingLargeVariableWeights) {
  if (!cpu::BuiltWithBlas()) GTEST_SKIP() << "built without OpenBLAS";
  settings_.gemm = RNNVM_GEMM_AUTO;
  for (const int64_t steps : {1, 5}) {
    Instruction layer = Layer({.steps = steps, .units = 200});
    layer.operands[recurrence::kR] = Random({200, 800});
    EXPECT_EQ(RunOnCpu(layer, settings_).kernel,
              steps == 1 ? "" : "fused gemv");
  }
}

TEST_P(RecurrenceTest, CellInstructions) {
  if (!TestsCuda())
    GTEST_SKIP() << "the CPU runs these on the reference kernels";
  for (int i = 0; i < 60; ++i) {
    const Instruction layer = AnyLayer();
    const int64_t kind = layer.ints[cell::kKind];
    const int64_t batch = layer.operands[recurrence::kH].tensor().sizes[0];
    const int64_t units = layer.operands[recurrence::kW].tensor().sizes[1] /
                          cell::GateCount(kind);
    const Operand& lengths = layer.operands[recurrence::kLengths];
    const auto rows = [&](int gates) {
      return Random({batch, gates * units}, AnyLayout(), 2);
    };
    const auto matches = [&](Opcode opcode,
                             const std::vector<Operand>& operands) {
      return Matches({opcode, operands, {1}, layer.ints, layer.floats});
    };
    if (kind == cell::kRnn) {
      ASSERT_TRUE(matches(Opcode::kRnnCell, {rows(1), rows(1), rows(1)}));
    } else if (cell::IsLstm(kind)) {
      ASSERT_TRUE(matches(Opcode::kLstmCell,
                          {rows(1), rows(1), rows(4), rows(4),
                           layer.operands[recurrence::kPeepholes], lengths}));
    } else if (kind == cell::kGru) {
      ASSERT_TRUE(
          matches(Opcode::kGruCell, {rows(1), rows(3), rows(3), rows(1), {}}));
    } else {
      ASSERT_TRUE(
          matches(Opcode::kGruReset, {rows(1), rows(3), rows(2), rows(1)}));
      ASSERT_TRUE(matches(Opcode::kGruCell,
                          {rows(1), rows(3), rows(2), rows(1), rows(1)}));
    }
    ASSERT_TRUE(
        matches(Opcode::kAdvance,
                {rows(1), Coin() ? rows(1) : Operand(), rows(1), lengths}));
  }
}

}  // namespace
}  // namespace rnnvm::kernels::test
