#include <cstring>
#include <limits>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "tests/support/command_test_base.h"
#include "tests/support/model_files.h"
#include "tools/cli/numpy_format.h"
#include "tools/cli/progress.h"

namespace rnnvm::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// The model subtracts a running total from its input.
class CliTest : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    model = Write(
        "model.onnx",
        OnnxModel(
            R"(g (float[N] x, float[N] total) => (float[N] y, float[N] next) {
        y = Sub(x, total)
        next = Add(x, total) })"));
    program = Path("program.rvm");
    ASSERT_EQ(Command({"compile", model, "-o", program}).status, 0);
    x = Write("x.npy", Floats({2}, {5, 7}));
    total = Write("total.npy", Floats({2}, {1, 2}));
  }

  std::string model;
  std::string program;
  std::string x;
  std::string total;
};

TEST_F(CliTest, BadCommandLinesExitWith2) {
  for (const Words& words : std::vector<Words>{
           {},
           {"fly"},
           {"compile", model},
           {"run", program, "--device", "abacus"},
           {"run", program, "--device", "cuda:-1"},
           {"run", program, "--threads", "0"},
           {"check", program, x, total},
           {"bench", program, "--runs", "1", "--seconds", "1"}}) {
    const Outcome outcome = Command(words);
    EXPECT_EQ(outcome.status, 2) << absl::StrJoin(words, " ");
    EXPECT_THAT(outcome.err, HasSubstr("--help"));
  }
}

TEST_F(CliTest, EverySubcommandHasHelp) {
  for (const char* name : {"compile", "run", "bench", "check", "inspect"}) {
    const Outcome outcome = Command({name, "--help"});
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.out, HasSubstr("--input"));
  }
}

TEST_F(CliTest, RunTakesInputsInOrderOrByName) {
  const std::string printed = "y: f32[2]\n  4 5\nnext: f32[2]\n  6 9\n";
  EXPECT_EQ(Command({"run", program, x, total}).out, printed);
  EXPECT_EQ(Command({"run", program, "total=" + total, x}).out, printed);
  EXPECT_EQ(Command({"run", model, "total=" + total, x}).out, printed);
}

TEST_F(CliTest, BadInputsExitWith1AndKeepTheOutputFile) {
  const std::string output = Write("out.npz", "precious");
  const std::map<std::string, std::string> causes = {
      {Path("absent.npy"), "No such file"},
      {model, "not a NumPy file"},
      {"other=" + total, "'other' is not an input"},
      {Write("long.npy", Floats({3}, {1, 2, 3})), "total"},
      {Write("whole.npy", Integers({2}, {1, 2})),
       "must be f32, but holds integers"}};
  for (const auto& [second, cause] : causes) {
    const Outcome outcome = Command({"run", program, x, second, "-o", output});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
  EXPECT_THAT(Command({"run", program, x}).err,
              HasSubstr("takes: x f32[N], total f32[N]"));
  EXPECT_EQ(Contents(output), "precious");
}

TEST_F(CliTest, ConvertsArraysThatFit) {
  const auto doubles = [&](double value) {
    cli::Array array = {
        "", RNNVM_F64, {1}, std::vector<std::byte>(sizeof value)};
    std::memcpy(array.bytes.data(), &value, sizeof value);
    return Write("a folder/\u6570 64.npy", array);
  };
  const std::string one = Write("one.npy", Floats({1}, {1}));
  for (const std::string& file : {program, model}) {
    EXPECT_THAT(Command({"run", file, doubles(2.5), one}).out,
                HasSubstr("y: f32[1]\n  1.5"));
    EXPECT_THAT(Command({"run", file, doubles(1e300), one}).err,
                HasSubstr("cannot hold its 1e+300 at [0]"));
  }
  const std::string bytes =
      Write("bytes.onnx",
            OnnxModel("g (uint8[1] x) => (uint8[1] y) { y = Identity(x) }"));
  EXPECT_THAT(Elements(Outputs(bytes, {Integers({1}, {255})}).at(0)),
              ElementsAre(255));
  EXPECT_THAT(Command({"run", bytes, Write("n.npy", Integers({1}, {256}))}).err,
              HasSubstr("cannot hold its 256"));
}

TEST(ProgressTest, AppearsOnlyInALongRunAndIsErased) {
  std::ostringstream terminal;
  {
    cli::Progress progress(&terminal, 8);
    progress.Show(1);
    EXPECT_EQ(terminal.str(), "");
    std::this_thread::sleep_for(cli::Progress::kInterval);
    progress.Show(2);
  }
  EXPECT_EQ(terminal.str(),
            "\r\033[K[#####...............] call 2 of 8 (25%)\r\033[K");
}

TEST_F(CliTest, CompileIsRepeatableAndProtectsItsFiles) {
  ASSERT_EQ(Command({"compile", model, "-o", Path("again.rvm")}).status, 0);
  EXPECT_EQ(Contents(Path("again.rvm")), Contents(program));
  EXPECT_THAT(Command({"compile", model, "-o", model}).err,
              HasSubstr("which this command reads"));
  EXPECT_THAT(Command({"compile", model, "-o", Path("no/folder.rvm")}).err,
              HasSubstr("cannot write"));
  EXPECT_THAT(Refusal(program), HasSubstr("compiled program"));
  EXPECT_THAT(Command({"inspect", program, "--stream"}).err,
              HasSubstr("compiled already"));
}

TEST_F(CliTest, StepsShareOneContext) {
  const cli::Arrays outputs = Outputs(model, {Floats({3, 1}, {1, 2, 4})},
                                      {"--state", "next=total", "--steps"});
  EXPECT_THAT(outputs.at(0).shape, ElementsAre(3, 1));
  EXPECT_THAT(Elements(outputs.at(0)), ElementsAre(1, 1, 1));
}

TEST_F(CliTest, CheckAppliesTheTolerances) {
  const auto check = [&](float last, const char* atol) {
    const std::string want = Write(
        "want.npz",
        cli::EncodeNpz({Floats({2}, {4, 5}), Floats({2}, {6, last})}).value());
    return Command(
        {"check", program, x, total, "--expect", want, "--atol", atol});
  };
  EXPECT_EQ(check(9, "0").status, 0);
  EXPECT_EQ(check(9.5, "0.6").status, 0);
  EXPECT_THAT(check(9.5, "0.4").err,
              HasSubstr("At [1] it is 9, but 9.5 is expected"));
  EXPECT_EQ(check(std::numeric_limits<float>::quiet_NaN(), "100").status, 1);
}

TEST_F(CliTest, CheckAgainstJudgesOnlyWhenAsked) {
  const std::string other =
      Write("other.onnx",
            OnnxModel("g (float[N] x, float[N] total) => (float[N] y, float[N] "
                      "next) { y = Identity(x) next = Add(x, total) }"));
  const Outcome report =
      Command({"check", program, x, total, "--against", other});
  EXPECT_EQ(report.status, 0);
  EXPECT_THAT(report.out,
              AllOf(HasSubstr("y f32[2]: largest error 2, relative error 0.26"),
                    HasSubstr("next f32[2]: largest error 0,")));
  EXPECT_EQ(
      Command({"check", program, x, total, "--against", other, "--atol", "1"})
          .status,
      1);
}

TEST_F(CliTest, CheckNamesAnElementThatFailed) {
  const std::string want = Write(
      "want.npz",
      cli::EncodeNpz({Floats({2}, {1000.05, 1.01}), Floats({2}, {1000, 1})})
          .value());
  EXPECT_THAT(Command({"check", program, Write("a.npy", Floats({2}, {1000, 1})),
                       Write("b.npy", Floats({2}, {0, 0})), "--expect", want})
                  .err,
              HasSubstr("At [1] it is 1,"));
}

TEST_F(CliTest, AStatefulProgramIsCheckedAgainstItsModel) {
  ASSERT_EQ(Command({"compile", model, "--state", "next=total", "-o", program})
                .status,
            0);
  const Outcome outcome = Command(
      {"check", program, Write("calls.npy", Floats({3, 1}, {1, 2, 4})),
       "--steps", "--against", model, "--state", "next=total", "--atol", "0"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(CliTest, InspectSurvivesALoopThatNeverEndsOnZeros) {
  const std::string endless =
      Write("endless.onnx", OnnxModel(R"(g (float x) => (float y) {
      go = Constant<value = bool {1}>() ten = Constant<value = float {10}>()
      most = Constant<value = int64 {1000000000000}>()
      y = Loop(most, go, x) <body = b (int64 i, bool c, float v) => (bool more, float next) {
        next = Add(v, x) more = Less(next, ten) }> })"));
  const Outcome outcome = Command({"inspect", endless});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, Not(HasSubstr("FLOP")));
}

TEST_F(CliTest, BenchReportsTimesAProfileAndATrace) {
  const Outcome outcome =
      Command({"bench", program, x, total, "--runs", "7", "--json", "--profile",
               "--trace", Path("trace.json")});
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("\"median_us\":"), HasSubstr("\"runs\":7,"),
                    HasSubstr("node 'y' (Sub)")));
  EXPECT_THAT(
      Contents(Path("trace.json")),
      AllOf(HasSubstr("\"traceEvents\""), HasSubstr("node 'next' (Add)")));
  EXPECT_THAT(Command({"bench", program}).err, HasSubstr("Pass a .npy file"));
}

TEST_F(CliTest, InspectDescribesLayersAndSuggestsState) {
  EXPECT_THAT(Command({"inspect", program}).out,
              HasSubstr("--state next=total"));
  EXPECT_THAT(Command({"inspect", FixturePath("gru/model.trace.pt")}).out,
              AllOf(HasSubstr("backward, GRU 8→4"), HasSubstr("FLOP")));
}

TEST_F(CliTest, NamesFromAModelStayPlainText) {
  // The stand-in has the same length, which keeps the protobuf valid.
  const std::string bytes = OnnxModel(
      "g (float[2] x) => (float[2] nameeeeeeee) { nameeeeeeee = Neg(x) }");
  const std::string odd = Write(
      "odd.onnx",
      absl::StrReplaceAll(bytes, {{"nameeeeeeee", "../\x1b[2J\"\n\xff&"}}));
  for (const Words& words : std::vector<Words>{
           {"run", odd, x},
           {"inspect", odd, "--disassemble", "--graphviz", Path("odd.dot")},
           {"inspect", odd, "--json"},
           {"compile", odd, "--dump-ir", "-o", Path("odd.rvm")},
           {"bench", odd, "--runs", "1", "--profile"}}) {
    const Outcome outcome = Command(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, AllOf(HasSubstr("[2J"), Not(HasSubstr("\x1b")),
                                   Not(HasSubstr("\xff"))));
  }
  EXPECT_THAT(Contents(Path("odd.dot")),
              HasSubstr(R"(../\\x1b[2J\"\\x0a\\xff&amp;)"));
  EXPECT_EQ(Outputs(odd, {Floats({2}, {1, 2})}).at(0).name, "_.___2J____");
}

TEST_F(CliTest, TheDemoMatchesPyTorch) {
  const std::string demo = RNNVM_SOURCE_DIR "/examples/demo/";
  const Outcome outcome =
      Command({"check", demo + "waveform.onnx", demo + "sample.npy", "--expect",
               demo + "pytorch_answer.npz"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

}  // namespace

}  // namespace rnnvm::testing
