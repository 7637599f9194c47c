// Compares with PyTorch's answers, which make_fixtures.py has recorded.

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <string>

#include "absl/strings/str_replace.h"
#include "compiler/import/operator_page.h"
#include "gmock/gmock.h"
#include "tests/support/command_test_base.h"

namespace rnnvm::testing {
namespace {

// Such as "lstm/model.script.pt".
Words FixtureModels() {
  Words names;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(FixturePath(""))) {
    if (entry.path().filename().string().starts_with("model."))
      names.push_back(entry.path().lexically_relative(FixturePath("")));
  }
  std::sort(names.begin(), names.end());
  return names;
}

class FixtureTest : public CommandTest,
                    public ::testing::WithParamInterface<std::string> {};

TEST_P(FixtureTest, MatchesPyTorch) {
  const std::filesystem::path model = FixturePath(GetParam());
  const std::filesystem::path folder = model.parent_path();
  for (const char* device : {"cpu", "reference"}) {
    Words words = {"check",
                   model,
                   folder / "inputs.npz",
                   "--expect",
                   folder / "outputs.npz",
                   "--device",
                   device};
    std::istringstream flags(Contents(folder / "flags"));
    for (std::string word; flags >> word;) words.push_back(word);
    const Outcome outcome = Command(words);
    EXPECT_EQ(outcome.status, 0) << device << ": " << outcome.err;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Routes, FixtureTest, ::testing::ValuesIn(FixtureModels()),
    [](const auto& test) {
      return absl::StrReplaceAll(test.param, {{"/model", ""}, {".", "_"}});
    });

class LayerTest : public CommandTest,
                  public ::testing::WithParamInterface<std::string> {
 protected:
  // The disassembly, without the names from the model.
  static Words Instructions(const std::string& file) {
    const Outcome outcome =
        Command({"inspect", FixturePath(GetParam() + "/" + file), "--input",
                 "B,T,3", "--disassemble"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::istringstream text(
        outcome.out.substr(outcome.out.find("Instructions:")));
    Words lines;
    for (std::string line; std::getline(text, line);)
      lines.push_back(line.substr(0, line.find("  ; ")));
    return lines;
  }
};

TEST_P(LayerTest, ReachesTheSameInstructionsByEveryRoute) {
  const Words from_onnx = Instructions("model.onnx.onnx");
  EXPECT_THAT(from_onnx,
              ::testing::Contains(::testing::HasSubstr("Recurrence")));
  for (const char* file :
       {"model.export.pt2", "model.script.pt", "model.trace.pt"})
    EXPECT_EQ(Instructions(file), from_onnx) << file;
}

INSTANTIATE_TEST_SUITE_P(Layers, LayerTest, ::testing::Values("lstm", "gru"),
                         [](const auto& test) { return test.param; });

TEST(OperatorPageTest, IsCurrent) {
  EXPECT_EQ(Contents(RNNVM_SOURCE_DIR "/docs/operators.md"),
            compiler::OperatorPage())
      << "The page says how to generate it again.";
}

}  // namespace

}  // namespace rnnvm::testing
