#include <cmath>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "tests/support/command_test_base.h"
#include "tests/support/model_files.h"

namespace rnnvm::testing {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

class OnnxTest : public CommandTest {
 protected:
  std::string Model(const std::string& graph) const {
    return Write("model.onnx", OnnxModel(graph));
  }
  std::vector<double> Result(const std::string& graph,
                             const cli::Arrays& inputs,
                             const Words& flags = {}) const {
    return Elements(Outputs(Model(graph), inputs, flags).at(0));
  }
};

TEST_F(OnnxTest, OrdersNodesAndSkipsDeadOnes) {
  EXPECT_THAT(Result("g (float[2] x) => (float[2] y) { y = Neg(a) dead = "
                     "Mystery(x) a = Relu(x) }",
                     {Floats({2}, {-1, 2})}),
              ElementsAre(0, -2));
}

TEST_F(OnnxTest, InfersShapesThatAreDeclaredWrongly) {
  const cli::Arrays outputs = Outputs(
      Model("g (float[N] x) => (float[7, 7] y) { y = Concat<axis = 0>(x, x) }"),
      {Floats({1}, {3})});
  EXPECT_THAT(outputs.at(0).shape, ElementsAre(2));
}

// With one unit whose gates differ, any other gate order gives another answer.
TEST_F(OnnxTest, LstmTakesGatesAndPeepholesInOnnxOrder) {
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  const double c =
      sigmoid(0.3 + 0.9 * 2) * 2 + sigmoid(0.1 + 0.5 * 2) * std::tanh(0.4);
  const double h = sigmoid(0.2 + 0.7 * c) * std::tanh(c);
  EXPECT_THAT(
      Result(
          R"(g (float[1, 1, 1] x, float[1, 4, 1] w, float[1, 4, 1] r, float[1, 8] b, int32[1] n,
                            float[1, 1, 1] h, float[1, 1, 1] c, float[1, 3] p) => (float[1] y) {
                          y = LSTM<hidden_size = 1>(x, w, r, b, n, h, c, p) })",
          {Floats({1, 1, 1}, {1}), Floats({1, 4, 1}, {0.1, 0.2, 0.3, 0.4}),
           Floats({1, 4, 1}, {0, 0, 0, 0}),
           Floats({1, 8}, std::vector<float>(8)), Integers({1}, {1}),
           Floats({1, 1, 1}, {0}), Floats({1, 1, 1}, {2}),
           Floats({1, 3}, {0.5, 0.7, 0.9})}),
      ElementsAre(DoubleNear(h, 1e-5)));
}

TEST_F(OnnxTest, BatchFirstReverseRnnTakesActivationParameters) {
  EXPECT_THAT(Result(R"(g (float[1, 3, 1] x, float[1, 1, 1] w) => (float[3] y) {
                          y = RNN<layout = 1, direction = "reverse", activations = ["Affine"], activation_alpha = [2.0]>(x, w, w) })",
                     {Floats({1, 3, 1}, {1, 2, 3}), Floats({1, 1, 1}, {1})}),
              ElementsAre(34, 16, 6));
}

TEST_F(OnnxTest, LoopStopsOnDataAndFillsASequence) {
  EXPECT_THAT(
      Result(R"(g (float[1] x, float[1] limit, int64 most) => (float[N] y) {
                          go = Less(x, limit)
                          none = SequenceEmpty()
                          last, all = Loop(most, go, x, none) <body = b (int64 i, bool on, float[1] v, float s) => (bool more, float[1] w, float t) {
                            w = Add(v, v)
                            more = Less(w, limit)
                            t = SequenceInsert(s, w) }>
                          y = ConcatFromSequence<axis = 0>(all) })",
             {Floats({1}, {1}), Floats({1}, {10}), Integers({}, {100})}),
      ElementsAre(2, 4, 8, 16));
}

TEST_F(OnnxTest, LoopReadsAndEditsASequenceThatItCarries) {
  EXPECT_THAT(Result(R"(g (float[1] x, int64 count) => (float[N] y) {
      start = SequenceConstruct(x, x)
      always = Equal(count, count)
      all = Loop(count, always, start) <body = b (int64 i, bool on, float s) => (bool on, float t) {
        first = SequenceAt(s, i)
        one = Constant<value_int = 1>()
        j = Add(i, one)
        second = SequenceAt(s, j)
        sum = Add(first, second)
        t = SequenceInsert(s, sum) }>
      most = SequenceErase(all, count)
      y = ConcatFromSequence<axis = 0>(most) })",
                     {Floats({1}, {1}), Integers({}, {4})}),
              ElementsAre(1, 1, 2, 3, 8));
}

TEST_F(OnnxTest, ScanRunsBackwardsOverAnInnerAxis) {
  EXPECT_THAT(Result(R"(g (float[1] start, float[1, T] x) => (float[T, 1] y) {
                          last, y = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                            body = b (float[1] s, float[1] v) => (float[1] sum, float[1] out) { sum = Add(s, v) out = Identity(sum) }> })",
                     {Floats({1}, {0}), Floats({1, 3}, {1, 2, 4})}),
              ElementsAre(4, 6, 7));
}

TEST_F(OnnxTest, BindSettlesABranchOfTwoRanks) {
  const std::string graph = R"(g (float[1, 2] x, bool flat) => (float y) {
      y = If(flat) <then_branch = t () => (float a) { a = Squeeze(x) }, else_branch = e () => (float b) { b = Neg(x) }> })";
  EXPECT_THAT(Refusal(Model(graph)), HasSubstr("--bind"));
  EXPECT_THAT(Result(graph, {Floats({1, 2}, {1, 2})}, {"--bind", "flat=false"}),
              ElementsAre(-1, -2));
  EXPECT_THAT(Refusal(Model(graph), {"--bind", "flat=7.5"}),
              HasSubstr("cannot hold '7.5'"));
  EXPECT_THAT(Refusal(Model(graph), {"--bind", "x=1"}),
              HasSubstr("not a scalar"));
}

TEST_F(OnnxTest, ABackwardSliceFromBeforeTheStartTakesTheFirstElement) {
  EXPECT_THAT(Result(R"(g (float[N] x) => (float[M] y) {
      far = Constant<value = int64[1] {-9}>() axis = Constant<value = int64[1] {0}>()
      back = Constant<value = int64[1] {-1}>() y = Slice(x, far, far, axis, back) })",
                     {Floats({2}, {4, 5})}),
              ElementsAre(4));
}

TEST_F(OnnxTest, AHammingWindowIsPeriodicWithItsOpsetsCoefficients) {
  const auto window = [&](int opset) {
    const std::string model = OnnxModel(
        "g (int64 n) => (float[N] y) { y = HammingWindow(n) }", opset);
    return Elements(
        Outputs(Write("window.onnx", model), {Integers({}, {2})}).at(0));
  };
  EXPECT_THAT(window(17), Pointwise(DoubleNear(1e-6), {4.0 / 46, 1.0}));
  EXPECT_THAT(window(29), Pointwise(DoubleNear(1e-6), {0.08, 1.0}));
}

TEST_F(OnnxTest, ShrinkingInOpset10RoundsUp) {
  const std::string model = OnnxModel(R"(g (float[7] x) => (float[N] y) {
      scales = Constant<value = float[1] {0.6}>() y = Resize(x, scales) })",
                                      10);
  EXPECT_THAT(Elements(Outputs(Write("resize.onnx", model),
                               {Floats({7}, {0, 1, 2, 3, 4, 5, 6})})
                           .at(0)),
              ElementsAre(0, 2, 4, 5));
}

TEST_F(OnnxTest, SamePaddingPutsTheOddPositionLast) {
  EXPECT_THAT(
      Result(
          R"(g (float[1, 1, T] x, float[1, 1, 2] w) => (float y) { y = Conv<auto_pad = "SAME_UPPER">(x, w) })",
          {Floats({1, 1, 3}, {1, 2, 3}), Floats({1, 1, 2}, {1, 10})}),
      ElementsAre(21, 32, 3));
}

TEST_F(OnnxTest, EinsumTakesDiagonalsAndAnImplicitOutput) {
  EXPECT_THAT(
      Result(
          R"(g (float[2, 2] a, float[2, 2] b) => (float y) { y = Einsum<equation = "ii,ji">(a, b) })",
          {Floats({2, 2}, {1, 2, 3, 4}), Floats({2, 2}, {1, 0, 1, 1})}),
      ElementsAre(1, 5));
}

TEST_F(OnnxTest, DftOfAShiftedImpulseTurns) {
  EXPECT_THAT(
      Result("g (float[1, 4, 1] x) => (float y) { y = DFT<onesided = 1>(x) }",
             {Floats({1, 4, 1}, {0, 1, 0, 0})}),
      Pointwise(DoubleNear(1e-6), {1, 0, 0, -1, -1, 0}));
}

TEST_F(OnnxTest, QuantizationRoundsAndSaturates) {
  EXPECT_THAT(Result("g (float[3] x, float s) => (float y) { q = "
                     "QuantizeLinear(x, s) y = DequantizeLinear(q, s) }",
                     {Floats({3}, {-1, 1.3, 999}), Floats({}, {0.5})}),
              ElementsAre(0, 1.5, 127.5));
}

TEST_F(OnnxTest, ListsEveryUnsupportedOperator) {
  EXPECT_THAT(
      Refusal(Model(
          "g (float[2] x) => (float[2] y) { a = First(x) y = Second(a) }")),
      AllOf(HasSubstr("First (node 'a')"), HasSubstr("Second")));
}

TEST_F(OnnxTest, RefusesMalformedGraphs) {
  const std::map<std::string, std::string> causes = {
      {"y = Relu<mystery = 1>(x)", "attribute 'mystery'"},
      {"y = Relu(x, x)", "input 1"},
      {"z, y = Relu(x)", "output 1"},
      {"y = Add(x)", "input 1 is missing"},
      {"y = Add(x, nowhere)", "'nowhere' is not defined"},
      {"y = Add(x, z) z = Neg(y)", "cycle"},
      {"y = Neg(x) y = Abs(x)", "two nodes define 'y'"},
      {"y = Softmax<axis = 3>(x)", "node 'y' (Softmax)"},
      {"y = Softmax<axis = 0.5>(x)", "wrong type"},
      {"y = Cast<to = 8>(x)", "string"},
      {"y = GRU(x, x, x)", "X must have rank 3"}};
  for (const auto& [nodes, cause] : causes) {
    EXPECT_THAT(
        Refusal(Model("g (float[2] x) => (float[2] y) { " + nodes + " }")),
        HasSubstr(cause));
  }
}

TEST_F(OnnxTest, ReadsExternalDataOnlyFromTheModelsFolder) {
  const std::string weights("\0\0\x80\x3f\0\0\0\x40", 8);
  const auto model = [&](const std::string& location) {
    return Write("inner/model.onnx", OnnxModelWithExternalWeight(location));
  };
  Write("inner/w.bin", weights);
  Write("inner/short.bin", weights.substr(1));
  std::filesystem::create_symlink(Write("outer.bin", weights),
                                  Path("inner/link.bin"));
  EXPECT_THAT(Elements(Outputs(model("w.bin"), {}).at(0)), ElementsAre(1, 2));
  EXPECT_THAT(Refusal(model("gone.bin")), HasSubstr("'gone.bin' is missing"));
  EXPECT_THAT(Refusal(model("short.bin")), HasSubstr("truncated"));
  for (const std::string& location :
       Words{"../outer.bin", Path("outer.bin"), "link.bin"}) {
    EXPECT_THAT(Refusal(model(location)),
                HasSubstr("outside the model's folder"));
  }
}

TEST_F(OnnxTest, FollowsLinksThatLeadIntoOneStore) {
  const std::string weights("\0\0\x80\x3f\0\0\0\x40", 8);
  const std::string stored =
      Write("repo/.dvc/cache/md5/3f/a1", OnnxModelWithExternalWeight("w.bin"));
  std::filesystem::create_symlink(stored, Path("repo/model.onnx"));
  const auto link_data = [&](const std::string& target) {
    std::filesystem::remove(Path("repo/w.bin"));
    std::filesystem::create_symlink(Write(target, weights), Path("repo/w.bin"));
    return Path("repo/model.onnx");
  };
  EXPECT_THAT(
      Elements(Outputs(link_data("repo/.dvc/cache/md5/c0/7e"), {}).at(0)),
      ElementsAre(1, 2));
  EXPECT_THAT(Refusal(link_data("private/key")),
              HasSubstr("copy the data there"));
  std::filesystem::remove(Path("repo/w.bin"));
  Write("repo/w.bin", weights);
  EXPECT_THAT(Elements(Outputs(Path("repo/model.onnx"), {}).at(0)),
              ElementsAre(1, 2));

  // A model cannot pick another file of the store by its path.
  Write("store/b/other", weights);
  std::filesystem::create_symlink(
      Write("store/a/model", OnnxModelWithExternalWeight("../store/b/other")),
      Path("repo/prying.onnx"));
  EXPECT_THAT(Refusal(Path("repo/prying.onnx")),
              HasSubstr("outside the model's folder"));
}

TEST_F(OnnxTest, SaysWhatAForeignFileIs) {
  const std::map<std::string, std::string> causes = {
      {"", "empty"},
      {"version https://git-lfs", "git lfs pull"},
      {"\n<!DOCTYPE html>", "HTML"},
      {"....TFL3", "tf2onnx"},
      {"\x80\2}q", "pickle"},
      {"PK\3\4 and no more", "truncated"},
      {"plain words", "not a valid"}};
  for (const auto& [bytes, cause] : causes)
    EXPECT_THAT(Refusal(Write("model.onnx", bytes)), HasSubstr(cause));
}

TEST_F(OnnxTest, ChecksInputFlags) {
  const std::string model =
      Model("g (float[B, 2] x) => (float y) { y = Neg(x) }");
  EXPECT_THAT(Refusal(model, {"--input", "z=1,2"}), HasSubstr("inputs are: x"));
  EXPECT_THAT(Refusal(model, {"--input", "B,-2"}),
              HasSubstr("'-2' is not a size"));
  EXPECT_THAT(Refusal(model, {"--input", "None,None"}),
              HasSubstr("'None' is not a size"));
  EXPECT_THAT(Refusal(model, {"--input", "B,2:f8"}),
              HasSubstr("'f8' is not a type"));
  EXPECT_THAT(Refusal(model, {"--input", "1,2", "--input", "1,2"}),
              HasSubstr("too many"));
}

}  // namespace

}  // namespace rnnvm::testing
