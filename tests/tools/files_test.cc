// The command loses no file, and reads and writes streams.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "tests/support/command_test_base.h"
#include "tests/support/model_files.h"
#include "tools/cli/numpy_format.h"

namespace rnnvm::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class FilesTest : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    model = Write("model.onnx",
                  OnnxModel("g (float[N] x) => (float[N] y) { y = Neg(x) }"));
    program = Path("program.rvm");
    ASSERT_EQ(Command({"compile", model, "-o", program}).status, 0);
    x = Write("x.npy", Floats({2}, {5, 7}));
  }

  void TearDown() override {
    for (const int descriptor : descriptors_) close(descriptor);
    CommandTest::TearDown();
  }

  std::string PathOf(int descriptor) {
    descriptors_.push_back(descriptor);
    return absl::StrCat("/dev/fd/", descriptor);
  }

  // As a shell's <(cat file).
  std::string Piped(const std::string& file) {
    std::array<int, 2> ends = {};
    EXPECT_EQ(pipe(ends.data()), 0);
    const std::string bytes = Contents(file);
    EXPECT_EQ(write(ends[1], bytes.data(), bytes.size()), bytes.size());
    close(ends[1]);
    return PathOf(ends[0]);
  }

  static void ExpectRefusedAndKept(const Words& words,
                                   const std::string& file) {
    const std::string before = Contents(file);
    const Outcome outcome = Command(words);
    EXPECT_EQ(outcome.status, 1) << absl::StrJoin(words, " ");
    EXPECT_THAT(outcome.err, HasSubstr("which this command reads"));
    EXPECT_EQ(Contents(file), before);
  }

  static cli::Array Named(const std::string& name, cli::Array array) {
    array.name = name;
    return array;
  }

  std::string model;
  std::string program;
  std::string x;

 private:
  std::vector<int> descriptors_;
};

TEST_F(FilesTest, NoOutputReplacesAnInputByAnyOfItsNames) {
  for (const std::string& file : {model, program, x}) {
    const std::string source = file == x ? model : file;
    fs::create_symlink(file, file + ".soft");
    fs::create_hard_link(file, file + ".hard");
    for (const std::string& name :
         {file, file + ".soft", file + ".hard",
          Path("./") + fs::path(file).filename().string(),
          PathOf(open(file.c_str(), O_WRONLY | O_APPEND))}) {
      ExpectRefusedAndKept({"run", source, "x=" + x, "-o", name}, file);
      ExpectRefusedAndKept({"bench", source, x, "--trace", name}, file);
      if (file != x)
        ExpectRefusedAndKept({"inspect", file, "--graphviz", name}, file);
      if (file == model)
        ExpectRefusedAndKept({"compile", model, "-o", name}, file);
    }
  }
}

TEST_F(FilesTest, ExternalWeightsAreAnInputToo) {
  const std::string weights = Write("w.bin", std::string(8, '\0'));
  const std::string split =
      Write("split.onnx", OnnxModelWithExternalWeight("w.bin"));
  ExpectRefusedAndKept({"compile", split, "-o", weights}, weights);
  ExpectRefusedAndKept({"run", split, "-o", weights}, weights);
  EXPECT_THAT(Refusal(Piped(split)), HasSubstr("comes from a stream"));
}

TEST_F(FilesTest, ADepfileListsExternalWeights) {
  const std::string weights = Write("w 1.bin", std::string(8, '\0'));
  const std::string split =
      Write("split.onnx", OnnxModelWithExternalWeight("w 1.bin"));
  EXPECT_THAT(Command({"compile", split, "-o", program, "--depfile", "-"}).out,
              AllOf(StartsWith(program + ": " + split + " "),
                    EndsWith("/w\\ 1.bin\n")));
  ExpectRefusedAndKept({"compile", split, "-o", program, "--depfile", weights},
                       weights);
}

TEST_F(FilesTest, ADashIsStandardOutputAndTheReportMakesWay) {
  const Outcome compiled = Command({"compile", model, "--dump-ir", "-o", "-"});
  EXPECT_EQ(compiled.out, Contents(program));
  EXPECT_THAT(compiled.err, HasSubstr("Map"));
  const Outcome drawn = Command({"inspect", program, "--graphviz", "-"});
  EXPECT_THAT(drawn.out, AllOf(StartsWith("digraph"), EndsWith("}\n")));
  EXPECT_THAT(drawn.err, HasSubstr("Inputs:"));
  const auto arrays =
      cli::DecodeArrays(Command({"run", program, x, "-o", "-"}).out);
  EXPECT_THAT(Elements(arrays.value().at(0)), ElementsAre(-5, -7));
}

TEST_F(FilesTest, ADescriptorIsWrittenAtItsPosition) {
  const std::string graph =
      Command({"inspect", program, "--graphviz", "-"}).out;
  const std::string log = Write("log", "");
  const int descriptor = open(log.c_str(), O_WRONLY);
  fs::create_symlink(PathOf(descriptor), Path("link"));
  ASSERT_EQ(write(descriptor, "before\n", 7), 7);
  EXPECT_EQ(Command({"inspect", program, "--graphviz", Path("link")}).status,
            0);
  ASSERT_EQ(write(descriptor, "after\n", 6), 6);
  EXPECT_EQ(Contents(log), "before\n" + graph + "after\n");
}

TEST_F(FilesTest, AReplacedFileKeepsItsModeAndItsLinks) {
  fs::create_directory(Path("folder"));
  fs::create_symlink("folder/target", Path("link"));
  ASSERT_EQ(Command({"compile", model, "-o", Path("link")}).status, 0);
  for (const auto mode : {fs::perms(0600), fs::perms(0777), fs::perms(0640)}) {
    fs::permissions(Write("folder/target", "earlier"), mode);
    ASSERT_EQ(Command({"compile", model, "-o", Path("link")}).status, 0);
    EXPECT_TRUE(fs::is_symlink(Path("link")));
    EXPECT_EQ(fs::status(Path("folder/target")).permissions(), mode);
    EXPECT_EQ(Contents(Path("folder/target")), Contents(program));
  }
  fs::create_symlink("loop", Path("loop"));
  EXPECT_EQ(Command({"compile", model, "-o", Path("loop")}).status, 1);
  EXPECT_TRUE(fs::is_symlink(Path("loop")));
  EXPECT_EQ(
      Command({"compile", model, "-o", Path(std::string(255, 'n'))}).status, 0);
}

TEST_F(FilesTest, AnNpyFileTakesOneOutput) {
  ASSERT_EQ(Command({"run", program, x, "-o", Path("y.npy")}).status, 0);
  const std::string written = Contents(Path("y.npy"));
  EXPECT_THAT(Elements(cli::DecodeNpy(written).value()), ElementsAre(-5, -7));
  const std::string two =
      Write("two.onnx", OnnxModel("g (float[N] x) => (float[N] y, float[N] z) "
                                  "{ y = Neg(x) z = Abs(x) }"));
  const Outcome outcome = Command({"run", two, x, "-o", Path("y.npy")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("has 2 outputs. Name a .npz file"));
  EXPECT_EQ(Contents(Path("y.npy")), written);
}

TEST_F(FilesTest, OutputsWithSimilarNamesStayApart) {
  const std::string similar = Write(
      "similar.onnx",
      absl::StrReplaceAll(
          OnnxModel(
              R"(g (float[N] x) => (float[N] hQ0, float[N] hZ0, float[N] h_0, float[N] h_0_1) {
      hQ0 = Neg(x) hZ0 = Mul(x, x) h_0 = Abs(x) h_0_1 = Add(x, x) })"),
          {{"hQ0", "h:0"}, {"hZ0", "h/0"}}));
  const cli::Arrays outputs = Outputs(similar, {Floats({1}, {3})});
  std::vector<std::string> members;
  for (const cli::Array& output : outputs)
    members.push_back(output.name + "=" + output.TextAt(0));
  EXPECT_THAT(members, ElementsAre("h:0=-3", "h_0_1_1=9", "h_0=3", "h_0_1=6"));

  const std::string three = Write("three.npy", Floats({1}, {3}));
  const auto check = [&](const cli::Arrays& wanted) {
    return Command({"check", similar, three, "--expect",
                    Write("want.npz", cli::EncodeNpz(wanted).value())})
        .status;
  };
  EXPECT_EQ(check(outputs), 0);
  EXPECT_EQ(check({outputs.rbegin(), outputs.rend()}), 0);
  EXPECT_EQ(check({Named("h_0", outputs[0]), outputs[1],
                   Named("h:0", outputs[2]), outputs[3]}),
            1);
}

TEST_F(FilesTest, AnInputMayBeCalledLikeNumpysUnnamedArrays) {
  const std::string difference = Write(
      "difference.onnx", OnnxModel("g (float[1] arr_a, float[1] arr_b) => "
                                   "(float[1] y) { y = Sub(arr_a, arr_b) }"));
  const std::string both =
      Write("both.npz", cli::EncodeNpz({Named("arr_b", Floats({1}, {1})),
                                        Named("arr_a", Floats({1}, {5}))})
                            .value());
  EXPECT_EQ(Command({"run", difference, both}).out, "y: f32[1]\n  4\n");
}

TEST_F(FilesTest, EveryInputMayBeAPipe) {
  for (const std::string& file : {model, program}) {
    EXPECT_EQ(Command({"run", Piped(file), Piped(x)}).out,
              "y: f32[2]\n  -5 -7\n");
    EXPECT_EQ(Command({"inspect", Piped(file)}).status, 0);
    EXPECT_EQ(Command({"bench", Piped(file), x, "--runs", "1"}).status, 0);
    EXPECT_EQ(Command({"check", Piped(file), x, "--against", Piped(model),
                       "--atol", "0"})
                  .status,
              0);
    const std::string once = Piped(file);
    EXPECT_EQ(
        Command({"check", once, x, "--against", once, "--atol", "0"}).status,
        0);
  }
}

}  // namespace
}  // namespace rnnvm::testing
