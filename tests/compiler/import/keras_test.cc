// What the fixtures' recorded answers do not show: flags, refusals and limits.

#include <array>
#include <cmath>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "compiler/import/import.h"
#include "gmock/gmock.h"
#include "tests/support/command_test_base.h"
#include "tests/support/model_files.h"

namespace rnnvm::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class KerasTest : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    if (LacksHdf5(Command({"inspect", Model("tagger")}))) GTEST_SKIP();
  }

  static std::string Model(const std::string& name) {
    return FixturePath("keras3_" + name + "/model.keras");
  }

  // A fixture with some text of one member replaced.
  std::string Edited(const std::string& name, const std::string& from,
                     const std::string& to,
                     const std::string& member = "config.json") const {
    Members members = Unzip(Contents(Model(name)));
    EXPECT_GT(absl::StrReplaceAll({{from, to}}, &members[member]), 0) << from;
    return Write("edited.keras", Zip(members));
  }

  // What a function of keras.ops gives for x[2, 2], cast to `dtype`. In
  // `arguments`, X stands for that tensor.
  std::vector<double> Operation(const std::string& name,
                                const std::string& settings,
                                const std::string& arguments,
                                const std::string& dtype,
                                const std::vector<float>& x) const {
    const auto tensor = [](const std::string& layer) {
      return R"({"class_name": "__keras_tensor__", "config": {"keras_history": [")" +
             layer + R"(", 0, 0]}})";
    };
    constexpr char kConfig[] = R"({"class_name": "Functional", "config": {
      "input_layers": ["x", 0, 0], "output_layers": ["y", 0, 0], "layers": [
      {"class_name": "InputLayer", "name": "x", "inbound_nodes": [],
       "config": {"batch_shape": [null, 2]}},
      {"class_name": "Cast", "name": "cast", "config": {"dtype": "$0"},
       "inbound_nodes": [{"args": [$1], "kwargs": {}}]},
      {"class_name": "$2", "name": "y", "config": {$3},
       "inbound_nodes": [{"args": [$4], "kwargs": {}}]}]}})";
    Members members = Unzip(Contents(Model("forecaster")));
    members["config.json"] = absl::Substitute(
        kConfig, dtype, tensor("x"), name, settings,
        absl::StrReplaceAll(arguments, {{"X", tensor("cast")}}));
    return Elements(
        Outputs(Write("operation.keras", Zip(members)), {Floats({2, 2}, x)})
            .at(0));
  }

  // Checks that a row's steps, fed one at a time, give what the whole does.
  void ExpectStreams(const std::string& model, const cli::Array& whole,
                     const std::string& shape) {
    const cli::Arrays expected = Outputs(model, {whole}, {"--input", shape});
    cli::Array calls = whole;
    calls.shape.insert(calls.shape.begin(), std::exchange(calls.shape[1], 1));
    const cli::Arrays got =
        Outputs(model, {calls}, {"--input", shape, "--stream", "--steps"});
    EXPECT_THAT(
        Elements(got.at(0)),
        ::testing::Pointwise(DoubleNear(1e-5), Elements(expected.at(0))));
  }
};

TEST_F(KerasTest, LayersBecomeTheLayerInstruction) {
  for (const char* name : {"forecaster", "tagger"}) {
    const Outcome outcome = Command(
        {"inspect", Model(name), "--input",
         name == std::string("tagger") ? "B,T" : "B,T,3", "--disassemble"});
    EXPECT_THAT(outcome.out, HasSubstr("Recurrence")) << outcome.err;
  }
}

TEST_F(KerasTest, StreamsWithAFreedLengthAndWithAMask) {
  ExpectStreams(Model("forecaster"),
                Floats({1, 3, 3}, {1, -2, 3, 0, 1, 1, -1, 2, 0}), "1,T,3");
  ExpectStreams(Model("tagger"), Integers({1, 6}, {0, 1, 0, 2, 1, 0}),
                "1,T:i64");
}

TEST_F(KerasTest, ALengthThatWeightsDependOnCannotBeFreed) {
  EXPECT_THAT(
      Refusal(Model("frame_wise"), {"--input", "B,T,4", "--input", "B,N,4"}),
      HasSubstr("depends on N being 3"));
}

TEST_F(KerasTest, TheSavingReleaseDecidesWhetherALayerPassesItsMaskOn) {
  EXPECT_THAT(Command({"inspect", Model("tagger")}).err,
              HasSubstr("does not pass its mask on"));
  const Outcome older = Command(
      {"inspect", Edited("tagger", "\"3.16", "\"3.15", "metadata.json")});
  EXPECT_EQ(older.status, 0);
  EXPECT_THAT(older.err, Not(HasSubstr("mask")));
}

TEST_F(KerasTest, ASoftmaxWithoutAnAxisCoversTheWholeTensor) {
  const std::vector<float> x(4, 1);
  EXPECT_THAT(Operation("Softmax", R"("axis": -1)", "X", "float32", x),
              Each(DoubleNear(0.5, 1e-6)));
  EXPECT_THAT(Operation("Softmax", R"("axis": null)", "X", "float32", x),
              Each(DoubleNear(0.25, 1e-6)));
  EXPECT_THAT(Operation("LogSoftmax", R"("axis": null)", "X", "float32", x),
              Each(DoubleNear(std::log(0.25), 1e-6)));
}

TEST_F(KerasTest, MergingLayersKeepIntegers) {
  const std::vector<float> x = {100, 138, 0, 255};
  EXPECT_THAT(Operation("Maximum", R"("name": "y", "trainable": true)",
                        "[X, X]", "uint8", x),
              ElementsAre(100, 138, 0, 255));
  EXPECT_THAT(Operation("Add", R"("name": "y", "trainable": true)", "[X, X]",
                        "uint8", x),
              ElementsAre(200, 20, 0, 254));
}

TEST_F(KerasTest, BytesDoNotWrapInSumsProductsAndComparisons) {
  const std::vector<float> x = {100, 120, 90, 110};
  EXPECT_THAT(Operation("Sum", "", "X", "uint8", x), ElementsAre(420));
  EXPECT_THAT(Operation("Sum", R"("axis": 1)", "X", "int8", x),
              ElementsAre(220, 200));
  EXPECT_THAT(Operation("Matmul", "", "X, X", "int8", x),
              ElementsAre(20800, 25200, 18900, 22900));
  EXPECT_THAT(Operation("Less", "", "X, 300", "uint8", x),
              ElementsAre(1, 1, 1, 1));
}

TEST_F(KerasTest, RefusesWhatItCannotFollow) {
  const std::string units = "\"units\": 2";
  const std::vector<std::array<std::string, 3>> edits = {
      {units, units + ", \"sharpen\": true", "(Dense): the setting 'sharpen'"},
      {units, "\"units\": 5", "weight 0 has the shape [3, 2]"},
      {"\"Dense\"", "\"Lambda\"", "Python code, which is never run"},
      {"\"keras.layers\", \"class_name\": \"Dense\"",
       "\"mine\", \"class_name\": \"Dense\"", "(Dense): it is a custom layer"},
      {"\"Sequential\"", "\"MyModel\"", "custom class 'MyModel'"},
      {"\"tanh\"", "\"\\u001b[2J\"", "the activation \"\\u001b[2J\""},
      {"\"float32\"", "\"int8_from_float32\"", "without quantization"},
      {units, "\"units\": " + std::string(200, '['), "limit of 100"}};
  for (const auto& [from, to, cause] : edits)
    EXPECT_THAT(Refusal(Edited("forecaster", from, to)), HasSubstr(cause));
  EXPECT_THAT(Refusal(Edited("nested", "\"kwargs\": {}",
                             "\"kwargs\": {\"training\": true}")),
              HasSubstr("training=True"));
  EXPECT_THAT(Refusal(Edited("nested", "\"keras_history\": [\"x\"",
                             "\"keras_history\": [\"y\"")),
              HasSubstr("not connected properly"));
  EXPECT_THAT(Refusal(Edited("tagger", "\"3.", "\"1.", "metadata.json")),
              HasSubstr("only Keras 2 and 3"));
}

TEST_F(KerasTest, ReadsNothingOutsideAnHdf5File) {
  const std::map<std::string, std::string> causes = {
      {"weights", "model.save"},
      {"link", "external or symbolic link"},
      {"storage", "external storage"},
      {"virtual", "external storage"},
      {"filter", "filter plug-in"},
      {"huge", "larger than the file can hold"}};
  for (const auto& [name, cause] : causes)
    EXPECT_THAT(Refusal(FixturePath("refused/" + name + ".h5")),
                HasSubstr(cause));
  EXPECT_THAT(Refusal(Write("cut.h5", "\x89HDF\r\n")),
              HasSubstr("truncated or damaged"));
}

TEST_F(KerasTest, RefusesASavedModel) {
  std::filesystem::create_directory(Path("saved"));
  for (const std::string& path :
       {Write("saved/saved_model.pb", "\x08\x01"), Path("saved")})
    EXPECT_THAT(Refusal(path), HasSubstr("SavedModel"));
}

TEST(ImporterPagesTest, HaveTheCurrentTables) {
  EXPECT_THAT(Contents(RNNVM_SOURCE_DIR "/docs/keras.md"),
              HasSubstr(compiler::OperatorTable(compiler::keras::Families())));
  EXPECT_THAT(Contents(RNNVM_SOURCE_DIR "/docs/amp-models.md"),
              HasSubstr(compiler::OperatorTable(compiler::amp::Families())));
}

}  // namespace
}  // namespace rnnvm::testing
