#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Value;
using testing::HasSubstr;

// Maps x[T, B, 4] to y[T, B, ...].
using Body = std::function<Value(Builder&, Value)>;

Model ModelOf(const Body& body) {
  return [body](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), b.Size("B"), 4});
    b.SetSource("node 'culprit'");
    b.AddOutput("y", body(b, x));
  };
}

Value ConvOverTime(Builder& b, Value x, int dilation, int before, int after) {
  const Value y = b.Conv(
      b.Transpose(x, {1, 2, 0}), Weights(b, {4, 4, 3}, dilation),
      Weights(b, {4}, 2), 1,
      {.dilations = {dilation}, .pads_begin = {before}, .pads_end = {after}});
  return b.Transpose(y, {2, 0, 1});
}

void ExpectPiecesGiveTheWhole(const Body& body, int delay = 0) {
  const Tensor x = RandomTensor({23, 2, 4}, 1);
  const Body late = [&](Builder& b, Value frames) {
    return b.Pad(body(b, frames), {delay, 0, 0}, {0, 0, 0}, b.Scalar(0));
  };
  const Tensor whole = Outputs(Compile(ModelOf(late)), {x}).at(0);
  Context stream =
      ContextOf(Compile(ModelOf(body), {.stream = true, .delay = delay}));
  int64_t begin = 0;
  for (const int64_t length : {1, 7, 0, 2, 1, 12}) {
    ExpectClose(Outputs(stream, {Rows(x, begin, begin + length)}),
                {Rows(whole, begin, begin + length)});
    begin += length;
  }
}

std::string RefusalOf(const Body& body) {
  return std::string(
      TryCompile(ModelOf(body), {.stream = true}).status().message());
}

TEST(Stream, CarriesRecurrencesFromALearnedStart) {
  ExpectPiecesGiveTheWhole([](Builder& b, Value x) {
    ir::RecurrentLayer layer = Layer(b, cell::kLstm, x, 4);
    layer.initial_h = b.BroadcastTo(Weights(b, {4}, 9), {x.dim(1), 4});
    const Value rows = b.Reshape(b.Add(b.Recurrence(layer).y, x), {-1, 4});
    const Value dense =
        b.Reshape(b.MatMul(rows, Weights(b, {4, 4}, 3)), x.shape());
    return b.Recurrence(Layer(b, cell::kGru, b.Softmax(dense, 2, false), 3)).y;
  });
}

TEST(Stream, CarriesEachSpellingOfCausalPadding) {
  ExpectPiecesGiveTheWhole([](Builder& b, Value x) {
    const Value left = b.Map(Function::kTanh, {ConvOverTime(b, x, 1, 2, 0)});
    const Value chomped = b.Slice(ConvOverTime(b, left, 4, 8, 8), 0, 0, -8);
    const Value padded = b.Pad(chomped, {4, 0, 0}, {0, 0, 0}, b.Scalar(0.5));
    const Value delayed = b.Concat({b.Full({1, x.dim(1), 4}, 0), x}, 0);
    return b.Sub(ConvOverTime(b, padded, 2, 0, 0), b.Slice(delayed, 0, 0, -1));
  });
}

TEST(Stream, WarmUpEntersNoStateAndNoPadding) {
  const Body body = [](Builder& b, Value x) {
    const Value y =
        b.Recurrence(Layer(b, cell::kLstm, ConvOverTime(b, x, 2, 2, 2), 4)).y;
    return b.Add(x, ConvOverTime(b, b.CumulativeSum(y, 0), 1, 1, 1));
  };
  EXPECT_THAT(RefusalOf(body), HasSubstr("Add --delay 3,"));
  ExpectPiecesGiveTheWhole(body, 3);
  ExpectPiecesGiveTheWhole(body, 9);
}

TEST(Stream, PaddingOnceMakesEachFrameOnce) {
  const Body body = [](Builder& b, Value x) {
    Value y = b.Pad(x, {14, 0, 0}, {0, 0, 0}, b.Scalar(0));
    for (const int dilation : {1, 2, 4})
      y = b.Add(b.Slice(y, 0, 2 * dilation, y.dim(0)),
                b.Map(Function::kSin, {ConvOverTime(b, y, dilation, 0, 0)}));
    return y;
  };
  ExpectPiecesGiveTheWhole(body);
  EXPECT_EQ(
      CountOf(IrOf(ModelOf(body), {.stream = true}), "[B, 4, 1, T] = Conv"), 3);
}

TEST(Stream, CarriesAHandWrittenLoop) {
  ExpectPiecesGiveTheWhole([](Builder& b, Value x) {
    return b
        .Loop(x.dim(0), 1, {b.Full({x.dim(1), 4}, 1)},
              [&](const Expr& t, const ir::Values& in) {
                const Value next =
                    b.Map(Function::kSin, {b.Add(in[0], b.Select(x, 0, t))});
                return ir::LoopStep{1, {next}, {next}};
              })
        .stacked[0];
  });
}

TEST(Stream, KeptStateMayOnlyStartItsOwnLayer) {
  const auto with_state = [](const std::function<Value(
                                 Builder&, ir::RecurrentLayer&, Value)>& rest) {
    return [rest](Builder& b, Value x) {
      ir::RecurrentLayer layer = Layer(b, cell::kGru, x, 4);
      layer.initial_h = b.AddState("h", b.Scalar(0), {x.dim(1), 4});
      const ir::RecurrentResult first = b.Recurrence(layer);
      b.SetNextState(layer.initial_h, first.h);
      return rest(b, layer, first.y);
    };
  };
  ExpectPiecesGiveTheWhole(
      with_state([](Builder&, auto&, Value y) { return y; }));
  EXPECT_THAT(RefusalOf(with_state([](Builder& b, auto& layer, Value y) {
                return b.Add(y, layer.initial_h);
              })),
              HasSubstr("cannot stream"));
  EXPECT_THAT(RefusalOf(with_state([](Builder& b, auto& layer, Value y) {
                layer.x = y;
                return b.Recurrence(layer).y;
              })),
              HasSubstr("does not receive its final one"));
}

TEST(Stream, RefusesTheLengthOrTheStepAsAValue) {
  EXPECT_THAT(RefusalOf([](Builder& b, Value x) {
                return b.Add(ConvOverTime(b, x, 1, 2, 0),
                             b.Select(Weights(b, {99, 4}, 1), 0, x.dim(0)));
              }),
              HasSubstr("cannot stream"));
  EXPECT_THAT(RefusalOf([](Builder& b, Value x) {
                return b
                    .Loop(x.dim(0), 1, {},
                          [&](const Expr& t, const ir::Values&) {
                            return ir::LoopStep{1, {}, {b.FromExpr(t)}};
                          })
                    .stacked[0];
              }),
              HasSubstr("cannot stream"));
}

// A layer over x[T, 1, 4], whose frames `combine` joins with z[S, 1, 4].
Model WithSecondInput(
    const std::function<Value(Builder&, Value, Value)>& combine) {
  return [=](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), 1, 4});
    const Value z = b.AddInput("z", DType::kF32, {b.Size("S"), 1, 4});
    b.AddOutput("y", combine(b, b.Recurrence(Layer(b, cell::kGru, x, 4)).y, z));
  };
}

void ExpectSecondInputIsWhole(const Model& model, bool trust_input) {
  const Tensor x = RandomTensor({6, 1, 4}, 1);
  const Tensor z = RandomTensor({3, 1, 4}, 2);
  Context stream =
      ContextOf(Compile(model, {.trust_input = trust_input, .stream = true}));
  Outputs(stream, {Rows(x, 0, 2), z});
  ExpectClose(Outputs(stream, {Rows(x, 2, 6), z}),
              {Rows(Outputs(Compile(model), {x, z})[0], 2, 6)});
}

TEST(Stream, AsksWhetherAnInputOfAnotherLengthIsWhole) {
  const Model model = WithSecondInput([](Builder& b, Value y, Value z) {
    return b.Add(y, b.Recurrence(Layer(b, cell::kGru, z, 4)).h);
  });
  EXPECT_THAT(
      std::string(TryCompile(model, {.stream = true}).status().message()),
      testing::AllOf(HasSubstr("input 'z'"), HasSubstr("--trust-input")));
  ExpectSecondInputIsWhole(model, /*trust_input=*/true);
}

TEST(Stream, TakesAttentionsMemoryAsWhole) {
  ExpectSecondInputIsWhole(
      WithSecondInput([](Builder& b, Value y, Value z) {
        const Value memory = b.Squeeze(z, 1);
        return b.MatMul(
            b.Softmax(b.MatMul(y, b.Transpose(memory, {1, 0})), 2, false),
            memory);
      }),
      /*trust_input=*/false);
}

TEST(Stream, NeverRunsAlongASizeNamedAsTheBatch) {
  EXPECT_THAT(
      RefusalOf([](Builder& b, Value x) {
        return b.Recurrence(Layer(b, cell::kGru, b.Transpose(x, {1, 0, 2}), 4))
            .y;
      }),
      HasSubstr("never the length"));
}

TEST(Stream, RefusesToTakeTheBatchForTime) {
  const Model model = [](Builder& b) {
    b.AddOutput(
        "y",
        b.CumulativeSum(b.AddInput("x", DType::kF32, {b.Size("N"), 10, 4}), 1));
  };
  EXPECT_THAT(
      std::string(TryCompile(model, {.stream = true}).status().message()),
      HasSubstr("may be the batch"));
}

TEST(Stream, RefusesEachWayOfLookingAhead) {
  const std::vector<Body> bodies = {
      [](Builder& b, Value x) { return ConvOverTime(b, x, 1, 1, 1); },
      [](Builder& b, Value x) {
        ir::RecurrentLayer layer = Layer(b, cell::kGru, x, 4);
        layer.reverse = true;
        return b.Recurrence(layer).y;
      },
      [](Builder& b, Value x) {
        return b.Recurrence(Layer(b, cell::kGru, b.Flip(x, 0), 4)).y;
      },
      [](Builder& b, Value x) {
        return b.Add(x, b.Recurrence(Layer(b, cell::kGru, x, 4)).h);
      },
      [](Builder& b, Value x) {
        return b.Softmax(ConvOverTime(b, x, 1, 2, 0), 0, false);
      },
      [](Builder& b, Value x) {
        return b.Sub(ConvOverTime(b, x, 1, 2, 0), b.Select(x, 0, 0));
      },
      [](Builder& b, Value x) {
        return b.Div(ConvOverTime(b, x, 1, 2, 0),
                     b.Cast(b.FromExpr(x.dim(0)), DType::kF32));
      }};
  for (const Body& body : bodies) {
    EXPECT_THAT(RefusalOf(body), HasSubstr("node 'culprit': cannot stream"));
  }
}

}  // namespace
}  // namespace rnnvm::test
