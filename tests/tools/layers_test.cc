// Layers by name: in the reports, in check --layers and in --weights.

#include <filesystem>
#include <random>
#include <regex>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "tests/support/command_test_base.h"
#include "tests/support/model_files.h"

namespace rnnvm::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr int kWidth = 32;
constexpr int kWords = 200;

std::vector<float> RandomFloats(int count, int seed, float range) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> uniform(-range, range);
  std::vector<float> values(count);
  for (float& value : values) value = uniform(random);
  return values;
}

std::string Constant(const std::string& name, const std::string& shape,
                     const std::vector<float>& values) {
  return absl::StrCat(name, " = Constant<value = float[", shape, "] {",
                      absl::StrJoin(values, ","), "}>()\n");
}

// Unit 0 is always zero, so the weights that it meets do not matter in floats.
// As outliers they set the step of int8 for all the others.
std::string Rnn(const std::string& name, const std::string& input, int seed,
                bool has_outliers) {
  std::vector<float> w = RandomFloats(kWidth * kWidth, seed, 0.3);
  std::vector<float> r = RandomFloats(kWidth * kWidth, seed + 1, 0.15);
  for (int k = 0; k < kWidth; ++k) {
    if (has_outliers) r[k * kWidth] = 40;
    w[k] = r[k] = 0;
  }
  return absl::StrCat(Constant(name + "_w", "1,32,32", w),
                      Constant(name + "_r", "1,32,32", r), name,
                      " = RNN<hidden_size = 32>(", input, ", ", name, "_w, ",
                      name, "_r)\n", name, "_y = Squeeze(", name, ", axis)\n");
}

class LayersTest : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    model = Write(
        "model.onnx",
        OnnxModel(absl::StrCat(
            "g (int64[T, B] words) => (float[T, B, 32] y) {\n",
            "axis = Constant<value = int64[1] {1}>()\n",
            Constant("table", "200,32", RandomFloats(kWords * kWidth, 1, 1)),
            "emb = Gather(table, words)\n", Rnn("one", "emb", 2, false),
            Rnn("two", "one_y", 4, true), Rnn("three", "two_y", 6, false),
            "y = Identity(three_y) }")));
    std::vector<int64_t> numbers(40);
    for (int k = 0; k < numbers.size(); ++k) numbers[k] = k * 37 % kWords;
    words = Write("words.npy", Integers({20, 2}, numbers));
  }

  Outcome Check(Words flags) const {
    flags.insert(flags.begin(),
                 {"check", model, words, "--against", model, "--layers"});
    return Command(flags);
  }

  std::string Compiled(const std::string& name, Words flags) const {
    flags.insert(flags.begin(), {"compile", model, "-o", Path(name)});
    EXPECT_EQ(Command(flags).status, 0);
    return Path(name);
  }

  // A layer's own error, and its error in the whole run.
  static std::pair<double, double> ErrorsOf(const std::string& name,
                                            const std::string& report) {
    std::smatch row;
    EXPECT_TRUE(std::regex_search(
        report, row, std::regex("(\\S+) +(\\S+) +\\S+ +" + name + ",")))
        << report;
    return {std::stod(row[1]), std::stod(row[2])};
  }

  std::string model;
  std::string words;
};

TEST_F(LayersTest, CheckPointsToAnOutlierAndItsAdviceMendsTheResult) {
  for (const std::string device : {"cpu", "reference"}) {
    const Outcome hurt =
        Check({"--weights", "int8", "--atol", "0.03", "--device", device});
    EXPECT_EQ(hurt.status, 1);
    EXPECT_THAT(hurt.out, HasSubstr("two, RNN 32→32  <- largest"));
    const double worst = ErrorsOf("two", hurt.out).first;
    for (const char* other : {"emb", "one", "three"}) {
      EXPECT_GT(ErrorsOf(other, hurt.out).first, 0) << other;
      EXPECT_LT(ErrorsOf(other, hurt.out).first, worst / 20) << other;
    }
    // The last layer inherits the error, and is not blamed for it.
    EXPECT_GT(ErrorsOf("three", hurt.out).second, worst / 2);

    std::smatch advice;
    ASSERT_TRUE(
        std::regex_search(hurt.out, advice, std::regex("--weights \"(.*)\"")));
    const Outcome mended = Check({"--weights", "int8", "--weights", advice[1],
                                  "--atol", "0.03", "--device", device});
    EXPECT_EQ(mended.status, 0) << mended.err;
    EXPECT_EQ(ErrorsOf("two", mended.out).first, 0);
  }
}

TEST_F(LayersTest, CheckComparesCompiledProgramsOverSteps) {
  const std::string steps =
      Write("steps.npy", Integers({2, 3, 1}, {1, 2, 3, 4, 5, 6}));
  const Outcome outcome = Command(
      {"check", Compiled("small.rvm", {"--weights", "int8"}), steps, "--steps",
       "--threads", "2", "--against", Compiled("exact.rvm", {}), "--layers"});
  EXPECT_THAT(outcome.out, HasSubstr("two, RNN 32→32  <- largest"));
  EXPECT_THAT(Check({}).out, Not(HasSubstr("largest\n")));
}

TEST_F(LayersTest, CheckNeedsLayersOnBothSides) {
  EXPECT_EQ(
      Command({"check", model, words, "--expect", words, "--layers"}).status,
      2);
  const std::string bare = Write(
      "bare.onnx",
      OnnxModel("g (int64[T, B] words) => (int64[T, B] y) { y = Neg(words) }"));
  EXPECT_THAT(Command({"check", bare, words, "--against", bare, "--layers",
                       "--weights", "f16"})
                  .err,
              HasSubstr("leave out --layers"));
  EXPECT_EQ(Command({"check", bare, words, "--against", bare}).status, 0);
}

TEST_F(LayersTest, TheLastPatternThatCoversALayerSetsItsType) {
  const std::string report = Command({"inspect", "--weights", "t*=int8",
                                      "--weights", "th?ee, RNN=f32", model})
                                 .err;
  EXPECT_THAT(
      report,
      HasSubstr("matches no layer. Name one of: 'emb', 'one', 'three', 'two'"));
  EXPECT_THAT(
      Command({"inspect", "--weights", "t*=int8", "--weights",
               "three, RNN 32→32=f32", "--weights", "f16", model})
          .out,
      HasSubstr("  f16   emb, Embedding 200→32\n  f16   one, RNN 32→32\n"
                "  int8  two, RNN 32→32\n  f32   three, RNN 32→32\n"));
  EXPECT_THAT(
      Command({"inspect", Compiled("a.rvm", {}), "--weights", "one=f16"}).err,
      HasSubstr("compiled already"));
  for (const char* bad : {"int4", "=f16", "one=", "one"})
    EXPECT_EQ(Command({"inspect", model, "--weights", bad}).status, 2) << bad;
}

TEST_F(LayersTest, AnEmbeddingShrinksAndKeepsItsValues) {
  const auto bytes = [&](const std::string& type) {
    return static_cast<double>(std::filesystem::file_size(
        Compiled("out.rvm", {"--weights", "emb=" + type})));
  };
  EXPECT_NEAR(bytes("f32") - bytes("f16"), kWords * kWidth * 2, 1000);
  EXPECT_NEAR(bytes("f32") - bytes("int8"), kWords * (kWidth * 3 - 4), 1000);
  // Rounding to steps of s has a deviation of s / sqrt(12).
  EXPECT_NEAR(ErrorsOf("emb", Check({"--weights", "emb=int8"}).out).first,
              1 / 254.0, 5e-4);
  EXPECT_NEAR(ErrorsOf("emb", Check({"--weights", "emb=f16"}).out).first, 2e-4,
              1e-4);
  const std::string outside = Write("outside.npy", Integers({1, 1}, {kWords}));
  EXPECT_THAT(Command({"run", model, outside, "--weights", "int8"}).err,
              HasSubstr("node 'emb' (Gather)"));
}

TEST_F(LayersTest, AStackIsNumberedAndAModuleCoversItsParts) {
  for (const char* file : {"gru/model.trace.pt", "gru/model.script.pt"}) {
    EXPECT_THAT(Command({"inspect", FixturePath(file), "--input", "B,T,3"}).out,
                ContainsRegex("layer 1 backward, GRU 8→4"));
  }
}

TEST_F(LayersTest, ThePictureAndTheProfileNameTheLayers) {
  const std::string picture =
      Command({"inspect", model, "--weights", "int8", "--graphviz", "-"}).out;
  EXPECT_THAT(
      picture,
      AllOf(HasSubstr(R"(emb, Embedding 200→32\nint8 weights\nf32[T, B, 32])"),
            HasSubstr(R"(two, RNN 32→32\nint8 weights\nf32[T, B, 32])"),
            Not(HasSubstr("Copy")), Not(HasSubstr("Gather"))));
  for (const char* device : {"cpu", "reference"}) {
    EXPECT_THAT(Command({"bench", model, "--size", "B=1,T=9", "--runs", "1",
                         "--profile", "--device", device})
                    .out,
                HasSubstr("three, RNN 32→32"));
  }
}

TEST_F(LayersTest, ThePictureJoinsBothSidesOfABranch) {
  const std::string branching = Write("branching.onnx", OnnxModel(R"(
      g (float[2] x, bool c) => (float[2] y) {
        y = If<then_branch = t () => (float[2] a) { a = Neg(x) },
               else_branch = e () => (float[2] b) { b = Abs(x) }>(c) })"));
  const std::string picture =
      Command({"inspect", branching, "--graphviz", "-"}).out;
  std::smatch output;
  ASSERT_TRUE(std::regex_search(
      picture, output,
      std::regex(R"(label="y\\n.*\n  (n\d+) ->.*\n  (n\d+) ->)")))
      << picture;
  EXPECT_THAT(picture,
              AllOf(HasSubstr(output.str(1) + " [shape=box, label=\"a, Map"),
                    HasSubstr(output.str(2) + " [shape=box, label=\"b, Map")));
}

TEST_F(LayersTest, BenchTakesEachDynamicSizeByName) {
  const auto bench = [&](const std::string& sizes) {
    return Command({"bench", "--size", sizes, model, "--runs", "1", "--profile",
                    "--json"});
  };
  EXPECT_THAT(bench("T=7").err, HasSubstr("--size B=1,T=7"));
  EXPECT_THAT(bench("B=1,T=7,N=2").err, HasSubstr("no dynamic size 'N'"));
  EXPECT_THAT(bench("B=100000,T=100000").err, HasSubstr("limit of"));
  for (const char* bad : {"B", "B=-1", "B=x", "B=99999999999"})
    EXPECT_EQ(bench(bad).status, 2) << bad;
  const auto flops = [&](const std::string& sizes) {
    std::smatch found;
    const std::string json = bench(sizes).out;
    EXPECT_TRUE(std::regex_search(
        json, found, std::regex("two, RNN[^}]*\"flops\":([0-9.]+)")))
        << json;
    return std::stod(found[1]);
  };
  EXPECT_EQ(flops("T=7, B=3"), 21 * flops("B=1,T=1"));
}

TEST_F(LayersTest, BenchFillsEachRowOfAModelWithLengths) {
  const std::string packed = Write("packed.onnx", OnnxModel(R"(
      g (float[T, B] x, int64[B] lengths) => (float[B] y) {
        axis = Constant<value = int64[1] {0}>()
        longest = ReduceMax(lengths)
        zero = Constant<value = int64[1] {0}>()
        cut = Slice(x, zero, longest, axis)
        last = Constant<value = int64 {6}>()
        y = Gather(cut, last) })"));
  // Only a length of 7 reaches row 6.
  EXPECT_EQ(
      Command({"bench", packed, "--size", "B=2,T=7", "--runs", "1"}).status, 0);
}

}  // namespace
}  // namespace rnnvm::testing
