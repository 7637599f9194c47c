#include "compiler/passes/passes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <array>
#include <cstdlib>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Value;
using ir::Values;
using testing::HasSubstr;

constexpr int kIn = 3;
constexpr int kHidden = 5;

// Returns the optimised IR, after comparing its results with the plain ones.
std::string Optimized(const Model& model, const std::vector<Tensor>& inputs) {
  const Program plain =
      Compile(model, {.disabled_passes = passes::OptimizationNames()});
  ExpectClose(Outputs(Compile(model), inputs),
              Outputs(plain, inputs, RNNVM_DEVICE_REFERENCE));
  return IrOf(model);
}

Value Sigmoid(Builder& b, Value x) { return b.Map(Function::kSigmoid, {x}); }
Value Tanh(Builder& b, Value x) { return b.Map(Function::kTanh, {x}); }

Value Dense(Builder& b, Value x, int64_t width, int seed) {
  return b.Add(
      b.MatMul(x, Weights(b, {x.dim(-1).constant_term(), width}, seed)),
      Weights(b, {width}, seed + 50));
}

Value Gate(Builder& b, Value gates, int k) {
  return b.Narrow(gates, -1, k * kHidden, kHidden);
}

// Each takes x and the state {h, c}, and returns the next state.
using Cell = Values (*)(Builder&, Value, const Values&);

Values JoinedLstm(Builder& b, Value x, const Values& state) {
  const Value gates = Dense(b, b.Concat({state[0], x}, 1), 4 * kHidden, 1);
  const Value forget = Sigmoid(b, b.Add(Gate(b, gates, 2), b.Scalar(1)));
  const Value c =
      b.Add(b.Mul(Tanh(b, Gate(b, gates, 1)), Sigmoid(b, Gate(b, gates, 0))),
            b.Mul(state[1], forget));
  return {b.Mul(Tanh(b, c), Sigmoid(b, Gate(b, gates, 3))), c};
}

Values TorchGru(Builder& b, Value x, const Values& state) {
  const Value gx = Dense(b, x, 3 * kHidden, 1);
  const Value gh = Dense(b, state[0], 3 * kHidden, 2);
  const Value r = Sigmoid(b, b.Add(Gate(b, gx, 0), Gate(b, gh, 0)));
  const Value z = Sigmoid(b, b.Add(Gate(b, gx, 1), Gate(b, gh, 1)));
  const Value n = Tanh(b, b.Add(Gate(b, gx, 2), b.Mul(r, Gate(b, gh, 2))));
  return {b.Add(b.Mul(b.Sub(state[0], n), z), n), state[1]};
}

Values TextbookGru(Builder& b, Value x, const Values& state) {
  const auto gate = [&](Value h, int seed) {
    const Value from_x = Dense(b, x, kHidden, seed);
    return b.Add(from_x, Dense(b, h, kHidden, seed + 1));
  };
  const Value z = Sigmoid(b, gate(state[0], 1));
  const Value n =
      Tanh(b, gate(b.Mul(Sigmoid(b, gate(state[0], 3)), state[0]), 5));
  return {b.Add(b.Mul(b.Add(b.Mul(z, b.Scalar(-1)), b.Scalar(1)), state[0]),
                b.Mul(z, n)),
          state[1]};
}

Values PlainRnn(Builder& b, Value x, const Values& state) {
  return {Tanh(b, Dense(b, b.Concat({x, state[0]}, 1), kHidden, 1)), state[1]};
}

Values InitialState(Builder& b) {
  const Value h = b.AddInput("h", DType::kF32, {b.Size("B"), kHidden});
  return {h, b.AddInput("c", DType::kF32, h.shape())};
}

std::vector<Tensor> CellInputs(int64_t steps) {
  return {RandomTensor({2, steps, kIn}, 1), RandomTensor({2, kHidden}, 2),
          RandomTensor({2, kHidden}, 3)};
}

TEST(Passes, AHandWrittenCellInALoopBecomesALayer) {
  for (const Cell cell : {JoinedLstm, TorchGru, TextbookGru, PlainRnn}) {
    const Model model = [&](Builder& b) {
      const Value x =
          b.AddInput("x", DType::kF32, {b.Size("B"), b.Size("T"), kIn});
      const ir::LoopResult loop =
          b.Loop(x.dim(1), 1, InitialState(b),
                 [&](const Expr& t, const Values& state) {
                   const Values next = cell(b, b.Select(x, 1, t), state);
                   return ir::LoopStep{1, next, {Dense(b, next[0], 2, 9)}};
                 });
      b.AddOutput("y", loop.stacked[0]);
      for (const Value last : loop.carried) b.AddOutput("state", last);
    };
    Optimized(model, CellInputs(0));
    const std::string ir = Optimized(model, CellInputs(6));
    EXPECT_EQ(CountOf(ir, "Recurrence("), 1) << ir;
    EXPECT_EQ(CountOf(ir, "Loop("), 0) << ir;
  }
}

// An LSTM but for one change.
Values NearLstm(Builder& b, Value x, const Values& state, int change) {
  const Value gates = Dense(b, b.Concat({state[0], x}, 1), 4 * kHidden, 1);
  const Value forget = change == 0 ? b.Map(Function::kCos, {Gate(b, gates, 2)})
                                   : Sigmoid(b, Gate(b, gates, 2));
  const Value added =
      b.Mul(Tanh(b, Gate(b, gates, 1)), Sigmoid(b, Gate(b, gates, 0)));
  const Value kept = b.Mul(state[1], forget);
  const Value c = change == 1 ? b.Sub(kept, added) : b.Add(kept, added);
  return {
      b.Mul(Tanh(b, change == 2 ? state[1] : c), Sigmoid(b, Gate(b, gates, 3))),
      c};
}

TEST(Passes, ACellThatIsNearlyAnLstmStaysALoop) {
  constexpr int kNoChange = 3;
  for (int change = 0; change <= kNoChange; ++change) {
    const std::string ir = Optimized(
        [&](Builder& b) {
          const Value x =
              b.AddInput("x", DType::kF32, {b.Size("B"), b.Size("T"), kIn});
          const ir::LoopResult loop =
              b.Loop(x.dim(1), 1, InitialState(b),
                     [&](const Expr& t, const Values& state) {
                       return ir::LoopStep{
                           1, NearLstm(b, b.Select(x, 1, t), state, change)};
                     });
          b.AddOutput("h", loop.carried[0]);
        },
        CellInputs(6));
    EXPECT_EQ(CountOf(ir, "Recurrence("), change == kNoChange ? 1 : 0) << ir;
  }
}

// The activations of each gate, of the candidate, and of an LSTM's output.
using Activations = std::array<Activation, 5>;

Values CellWith(Builder& b, cell::Kind kind, const Activations& f, Value x,
                const Values& state) {
  const auto part = [&](int k, Value h) {
    return b.Activate(Dense(b, b.Concat({x, h}, 1), kHidden, k + 1), f[k]);
  };
  if (kind == cell::kRnn) return {part(3, state[0]), state[1]};
  const Value first = part(0, state[0]);
  const Value second = part(1, state[0]);
  if (kind == cell::kGruResetBefore) {
    return {b.Add(b.Mul(second, part(3, b.Mul(first, state[0]))),
                  b.Mul(b.Sub(b.Scalar(1), second), state[0])),
            state[1]};
  }
  const Value c =
      b.Add(b.Mul(first, part(3, state[0])), b.Mul(second, state[1]));
  return {b.Mul(part(2, state[0]), b.Activate(c, f[4])), c};
}

int CountLayers(cell::Kind kind, const Activations& f) {
  const Model model = [&](Builder& b) {
    const Value x =
        b.AddInput("x", DType::kF32, {b.Size("B"), b.Size("T"), kIn});
    const auto step = [&](const Expr& t, const Values& state) {
      return ir::LoopStep{1, CellWith(b, kind, f, b.Select(x, 1, t), state)};
    };
    b.AddOutput("h", b.Loop(x.dim(1), 1, InitialState(b), step).carried[0]);
  };
  return CountOf(Optimized(model, CellInputs(6)), "Recurrence(");
}

TEST(Passes, ACellWithOtherActivationsBecomesALayerUnlessItsGatesDiffer) {
  using enum ActivationKind;
  const Activation hard = {kHardSigmoid, 0.2F, 0.5F};
  for (const Activation& g : std::vector<Activation>{
           {kTanh}, {kRelu}, {kSoftsign}, {kSilu}, {kLeakyRelu, 0.1F}}) {
    SCOPED_TRACE(kActivationNames[static_cast<int>(g.kind)]);
    for (const cell::Kind kind : {cell::kLstm, cell::kGruResetBefore}) {
      EXPECT_EQ(CountLayers(kind, {hard, hard, hard, g, g}), 1);
      EXPECT_EQ(CountLayers(kind, {hard, {kSigmoid}, hard, g, g}), 0);
    }
    EXPECT_EQ(CountLayers(cell::kRnn, {g, g, g, g, g}), 1);
  }
}

TEST(Passes, RowWiseWorkOfAnyPrimitiveLeavesALoop) {
  const std::string ir = Optimized(
      [](Builder& b) {
        const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), 2, 4});
        const ir::LoopResult loop =
            b.Loop(x.dim(0), 1, {}, [&](const Expr& t, const Values&) {
              const auto [best, where] =
                  b.TopK(b.CumulativeSum(b.Select(x, 0, t), 1), 1, 2, true);
              return ir::LoopStep{1, {}, {best, where}};
            });
        for (const Value rows : loop.stacked) b.AddOutput("y", rows);
      },
      {RandomTensor({5, 2, 4}, 1)});
  EXPECT_EQ(CountOf(ir, "Loop("), 0) << ir;
}

TEST(Passes, TheVerifierFindsAnOperandThatDoesNotFit) {
  setenv("RNNVM_VERIFY_IR", "1", 1);
  const auto status =
      TryCompile([](Builder& b) {
        const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), 4});
        b.SetSource("node 'culprit'");
        b.AddOutput(
            "y",
            b.Emit({.opcode = Opcode::kSoftmax, .inputs = {x}, .ints = {0}},
                   {{DType::kF32, {x.dim(0), 5}}})[0]);
      }).status();
  EXPECT_THAT(std::string(status.message()),
              HasSubstr("node 'culprit': an operand"));
}

TEST(Passes, UnrolledStepsBecomeOneLayer) {
  for (const Cell cell : {JoinedLstm, TorchGru}) {
    const std::string ir = Optimized(
        [&](Builder& b) {
          const Value x = b.AddInput("x", DType::kF32, {b.Size("B"), 6, kIn});
          Values state = InitialState(b);
          Values rows;
          for (int t = 5; t >= 0; --t) {
            state = cell(b, b.Select(x, 1, t), state);
            rows.push_back(state[0]);
          }
          b.AddOutput("y", b.Stack(rows, 0));
          b.AddOutput("c", state[1]);
        },
        CellInputs(6));
    EXPECT_EQ(CountOf(ir, "Recurrence("), 1) << ir;
    EXPECT_EQ(CountOf(ir, "Concat("), 0) << ir;
  }
}

TEST(Passes, OtherLoopsLoseTheirInputAndInvariantWork) {
  const std::string ir = Optimized(
      [](Builder& b) {
        const Value x =
            b.AddInput("x", DType::kF32, {b.Size("B"), b.Size("T"), kIn});
        const Values start = InitialState(b);
        b.AddOutput(
            "h", b.Loop(x.dim(1), 1, {start[0]},
                        [&](const Expr& t, const Values& h) {
                          const Value drive =
                              b.Add(Dense(b, b.Select(x, 1, t), kHidden, 1),
                                    Tanh(b, start[1]));
                          return ir::LoopStep{
                              1, {b.Map(Function::kSin, {b.Mul(h[0], drive)})}};
                        })
                     .carried[0]);
      },
      CellInputs(4));
  const std::string body = ir.substr(ir.find("Loop("));
  EXPECT_EQ(CountOf(body, "MatMul(") + CountOf(body, "Tanh("), 0) << ir;
  EXPECT_EQ(CountOf(body, "Map("), 1) << ir;
}

TEST(Passes, PaddingScaleShiftAndActivationJoinTheConvolution) {
  const std::string ir = Optimized(
      [](Builder& b) {
        const Value x = b.AddInput("x", DType::kF32, {1, 4, b.Size("T")});
        const Value padded = b.Pad(x, {0, 0, 2}, {0, 0, 1}, b.Scalar(0));
        const Value y = b.Conv(padded, Weights(b, {6, 2, 3}, 1), {}, 2, {});
        const Value normal =
            b.Div(b.Sub(y, Weights(b, {6, 1}, 2)), b.Full({6, 1}, 3));
        b.AddOutput("y", b.Map(Function::kRelu,
                               {b.Mul(normal, Weights(b, {6, 1}, 3))}));
      },
      {RandomTensor({1, 4, 7}, 1)});
  EXPECT_EQ(CountOf(ir, "Conv("), 1);
  EXPECT_EQ(CountOf(ir, "Map(") + CountOf(ir, "Update("), 0) << ir;
}

TEST(Passes, ACacheThatIsUpdatedInPiecesIsCopiedOnce) {
  const Model model = [](Builder& b) {
    Value cache = b.AddInput("cache", DType::kF32, {3, 4, 8});
    const Value x = b.AddInput("x", DType::kF32, {8});
    for (int layer = 0; layer < 3; ++layer) {
      const Value part = b.Select(cache, 0, layer);
      const Value edited = b.Update(part, b.SelectSpec(part.shape(), 0, 1),
                                    b.Add(b.Select(part, 0, 2), x));
      cache = b.Update(cache, b.SelectSpec(cache.shape(), 0, layer), edited);
    }
    b.AddOutput("next", cache);
  };
  Optimized(model, {RandomTensor({3, 4, 8}, 1), RandomTensor({8}, 2)});
  // The whole cache, and then three rows.
  EXPECT_EQ(CountInstructions(Compile(model), "Copy"), 4);
}

TEST(Passes, ASpelledOutLayerNormIsOneKernel) {
  enum Spelling : uint8_t { kDivides, kMultiplies, kOtherAxis, kUncentred };
  for (const Spelling spelling :
       {kDivides, kMultiplies, kOtherAxis, kUncentred}) {
    const Model model = [&](Builder& b) {
      const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), 6, 6});
      const auto mean = [&](Value y, int axis) {
        return b.Reduce(reduce::kMean, y, {axis}, true);
      };
      const Value centred = b.Sub(x, mean(x, -1));
      const Value squares = b.Map(
          Function::kPow, {spelling == kUncentred ? x : centred, b.Scalar(2)});
      const Value root = b.Map(
          Function::kSqrt, {b.Add(mean(squares, spelling == kOtherAxis ? 1 : 2),
                                  b.Scalar(0.01))});
      const Value normed = spelling == kMultiplies
                               ? b.Mul(b.Div(b.Scalar(1), root), centred)
                               : b.Div(centred, root);
      b.AddOutput("y",
                  b.Add(b.Mul(Weights(b, {6}, 1), normed), Weights(b, {6}, 2)));
    };
    const std::string ir = Optimized(model, {RandomTensor({6, 6, 6}, 1)});
    EXPECT_EQ(CountOf(ir, "Normalize"), spelling <= kMultiplies ? 1 : 0) << ir;
    EXPECT_EQ(CountOf(ir, "Map") == 0, spelling <= kMultiplies) << ir;
  }
}

TEST(Passes, CompactWeightsShrinkTheFileAndStayClose) {
  const Model model = [](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), 2, 96});
    b.AddOutput(
        "y", b.Recurrence(Layer(b, cell::kGru, b.Mul(x, b.Scalar(0.1)), 96)).y);
  };
  const std::vector<Tensor> inputs = {RandomTensor({2, 2, 96}, 1)};
  const Program full = Compile(model);
  const Program half = Compile(model, {.weights = compiler::WeightType::kF16});
  const Program quarter =
      Compile(model, {.weights = compiler::WeightType::kInt8});
  EXPECT_LT(half.bytes().size(), 0.52 * full.bytes().size());
  EXPECT_LT(quarter.bytes().size(), 0.28 * full.bytes().size());
  ExpectClose(Outputs(half, inputs), Outputs(full, inputs), 2e-3F);
  ExpectClose(Outputs(quarter, inputs), Outputs(full, inputs), 3e-2F);
}

TEST(Passes, AWeightTooLargeForAHalfIsRefused) {
  const auto compiled = TryCompile(
      [](Builder& b) {
        b.AddOutput("y", b.MatMul(b.AddInput("x", DType::kF32, {1, 2}),
                                  b.Floats({2, 1}, {1, 1e6})));
      },
      {.weights = compiler::WeightType::kF16});
  EXPECT_THAT(compiled.status().message(), HasSubstr("--weights f32"));
}

TEST(Passes, StateNeedsRealPortsAndSizesFromTheInputs) {
  const Model model = [](Builder& b) {
    b.AddInput("x", DType::kF32, {1});
    b.AddOutput("next", b.AddInput("h", DType::kF32, {b.Size("N")}));
  };
  EXPECT_THAT(TryCompile(model, {.states = {"next=g"}}).status().message(),
              HasSubstr("0 'x', 1 'h'"));
  EXPECT_THAT(TryCompile(model, {.states = {"0=1"}}).status().message(),
              HasSubstr("--input h=DIMS"));
}

}  // namespace
}  // namespace rnnvm::test
