// Compares with the frameworks' answers, which make_*fixtures.py have recorded.

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>
#include <sstream>
#include <string>
#include <utility>

#include "absl/strings/str_replace.h"
#include "compiler/import/import.h"
#include "compiler/import/keras/call.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/pytorch/ops/operators.h"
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

// The command that compares a fixture's outputs with the recorded ones.
Words CheckCommand(const std::string& name, const char* device) {
  const std::filesystem::path model = FixturePath(name);
  const std::filesystem::path folder = model.parent_path();
  Words words = {"check",
                 model,
                 folder / "inputs.npz",
                 "--expect",
                 folder / "outputs.npz",
                 "--device",
                 device};
  std::istringstream flags(Contents(folder / "flags"));
  for (std::string word; flags >> word;) words.push_back(word);
  return words;
}

class FixtureTest : public CommandTest,
                    public ::testing::WithParamInterface<std::string> {};

TEST_P(FixtureTest, MatchesItsFramework) {
  for (const char* device : {"cpu", "reference"}) {
    const Outcome outcome = Command(CheckCommand(GetParam(), device));
    if (LacksHdf5(outcome)) GTEST_SKIP();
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

// While it lives, `unused` has the entries of the table that nothing has
// called, each as "IMPORTER NAME". `function_of` finds an entry's function.
template <typename Table>
class TableSpy {
 public:
  template <typename Projection = std::identity>
  TableSpy(const std::string& importer, const Table& table,
           std::set<std::string>& unused, Projection function_of = {})
      : table_(const_cast<Table&>(table)), original_(table) {
    for (auto& [name, row] : table_) {
      auto& lowering = std::invoke(function_of, row);
      const std::string entry = importer + " " + name;
      unused.insert(entry);
      lowering = [&unused, entry, original = lowering](auto& context) {
        unused.erase(entry);
        return original(context);
      };
    }
  }
  ~TableSpy() { table_ = std::move(original_); }

 private:
  Table& table_;
  Table original_;
};

using OperatorCoverageTest = CommandTest;

TEST_F(OperatorCoverageTest, EachOperatorHasAFixtureOrIsListed) {
  std::set<std::string> unused;
  const TableSpy onnx("ONNX", compiler::onnx::Operators(), unused);
  const TableSpy aten("ATen", compiler::torch::Operators(), unused);
  const TableSpy keras("Keras", compiler::keras::Layers().table, unused,
                       &compiler::keras::Lowering::lower);
  for (const std::string& model : FixtureModels()) {
    if (LacksHdf5(Command(CheckCommand(model, "reference")))) GTEST_SKIP();
  }

  std::istringstream listed(
      Contents(FixturePath("../operators_without_fixture.txt")));
  for (std::string entry; std::getline(listed, entry);) {
    if (entry.starts_with('#')) continue;
    EXPECT_TRUE(unused.erase(entry))
        << entry << " has a fixture or is no operator. Take it off the list.";
  }
  for (const std::string& entry : unused)
    ADD_FAILURE() << "No fixture uses " << entry;
}

TEST(OperatorPageTest, IsCurrent) {
  EXPECT_EQ(Contents(RNNVM_SOURCE_DIR "/docs/operators.md"),
            compiler::OperatorPage())
      << "The page says how to generate it again.";
}

}  // namespace

}  // namespace rnnvm::testing
