// A write that fails or is interrupted leaves the earlier file, and no other.

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <string>
#include <thread>

#include "gmock/gmock.h"
#include "tests/faults/process.h"
#include "tests/support/model_files.h"

namespace rnnvm::testing {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::HasSubstr;

class OutputFileTest : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    // Its program holds 4 MB of weights.
    const std::string model =
        Write("model.onnx", OnnxModel(R"(g (float[1] x) => (float[N] y) {
      zero = Constant<value = float {0}>() one = Constant<value = float {1}>()
      end = Constant<value = float {1000000}>() w = Range(zero, end, one) y = Mul(x, w) })"));
    output = Write("out/program.rvm", "earlier");
    compile = {"compile", model, "-o", output};
  }

  int FileCount() const {
    return std::distance(std::filesystem::directory_iterator(Path("out")), {});
  }

  std::string output;
  Words compile;
};

TEST_F(OutputFileTest, AFullDisk) {
  const Outcome outcome = Process(compile, 100'000).Wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr(output), HasSubstr("Make room")));
  EXPECT_EQ(Contents(output), "earlier");
  EXPECT_EQ(FileCount(), 1);

  compile.back() = "/dev/full";
  EXPECT_THAT(Command(compile).err, HasSubstr("No space left on device"));
}

TEST_F(OutputFileTest, AnInterruptWhileCompiling) {
  const Process process(compile);
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  process.Signal(SIGINT);
  EXPECT_THAT(process.Wait().status, AnyOf(128 + SIGINT, 0));
  EXPECT_TRUE(Contents(output) == "earlier" ||
              Command({"inspect", output}).status == 0);
  EXPECT_EQ(FileCount(), 1);
}

TEST_F(OutputFileTest, AnInterruptWhileWriting) {
  int caught_writing = 0;
  for (int round = 0; round < 200 && caught_writing < 4; ++round) {
    const Process process(compile);
    bool is_writing = false;
    while (!is_writing && process.IsRunning()) is_writing = FileCount() > 1;
    process.Signal(caught_writing % 2 == 0 ? SIGINT : SIGTERM);
    caught_writing += process.Wait().status > 128;
    ASSERT_EQ(FileCount(), 1);
    ASSERT_EQ(Command({"inspect", output}).status, 0);
  }
  EXPECT_GT(caught_writing, 0);
}

TEST_F(OutputFileTest, StandardOutputIsAppendedToWhateverItIsCalled) {
  const std::string inspect = std::string(RNNVM_COMMAND) + " inspect " +
                              compile[1] + " 2>/dev/null --graphviz ";
  const std::string graph =
      Command({"inspect", compile[1], "--graphviz", "-"}).out;
  for (const std::string& name :
       Words{"-", "/dev/stdout", "/proc/self/fd/1", output}) {
    const std::string before = Contents(output);
    EXPECT_EQ(std::system((inspect + name + " >> " + output).c_str()), 0);
    EXPECT_EQ(Contents(output), before + graph) << name;
  }
  const std::string model = Contents(compile[1]);
  EXPECT_NE(std::system((inspect + "- >> " + compile[1]).c_str()), 0);
  EXPECT_EQ(Contents(compile[1]), model);
}

}  // namespace
}  // namespace rnnvm::testing
