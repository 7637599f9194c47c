#include "tests/support/command_test_base.h"

#include <stdlib.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/file.h"
#include "tools/cli/command_line.h"
#include "tools/cli/numpy_format.h"

namespace rnnvm::testing {
namespace {

template <typename Element>
cli::Array MakeArray(rnnvm_dtype dtype, std::vector<int64_t> shape,
                     const std::vector<Element>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {"", dtype, std::move(shape), {bytes.begin(), bytes.end()}};
}

}  // namespace

cli::Array Floats(std::vector<int64_t> shape,
                  const std::vector<float>& values) {
  return MakeArray(RNNVM_F32, std::move(shape), values);
}

cli::Array Integers(std::vector<int64_t> shape,
                    const std::vector<int64_t>& values) {
  return MakeArray(RNNVM_I64, std::move(shape), values);
}

std::vector<double> Elements(const cli::Array& array) {
  std::vector<double> elements;
  for (int64_t index = 0; index < array.Count(); ++index)
    elements.push_back(array.RealAt(index));
  return elements;
}

std::string Contents(const std::string& path) {
  const absl::StatusOr<std::string> bytes = compiler::ReadFile(path);
  EXPECT_TRUE(bytes.ok()) << bytes.status();
  return bytes.value_or("");
}

std::string FixturePath(const std::string& name) {
  return RNNVM_SOURCE_DIR "/tests/compiler/import/fixtures/" + name;
}

void CommandTest::SetUp() {
  std::string name = ::testing::TempDir() + "rnnvm_test_XXXXXX";
  ASSERT_NE(mkdtemp(name.data()), nullptr);
  folder_ = name;
}

void CommandTest::TearDown() { std::filesystem::remove_all(folder_); }

std::string CommandTest::Write(const std::string& name,
                               const std::string& bytes) const {
  std::filesystem::create_directories((folder_ / name).parent_path());
  std::ofstream(Path(name), std::ios::binary) << bytes;
  return Path(name);
}

std::string CommandTest::Write(const std::string& name,
                               const cli::Array& array) const {
  return Write(name, cli::EncodeNpy(array));
}

Outcome CommandTest::Command(const Words& words) {
  std::ostringstream out;
  std::ostringstream err;
  const int status = cli::RunCommandLine(words, out, err);
  return {status, out.str(), err.str()};
}

cli::Arrays CommandTest::Outputs(const std::string& program,
                                 const cli::Arrays& inputs,
                                 const Words& flags) const {
  Words words = {"run", program, "-o", Path("outputs.npz")};
  for (const cli::Array& input : inputs)
    words.push_back(Write(absl::StrCat(words.size(), ".npy"), input));
  words.insert(words.end(), flags.begin(), flags.end());
  const Outcome outcome = Command(words);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return cli::ReadArrays(Path("outputs.npz")).value_or(cli::Arrays());
}

std::string CommandTest::Refusal(const std::string& model,
                                 const Words& flags) const {
  Words words = {"compile", model, "-o", Path("refused.rvm")};
  words.insert(words.end(), flags.begin(), flags.end());
  const Outcome outcome = Command(words);
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  EXPECT_FALSE(std::filesystem::exists(Path("refused.rvm")));
  return outcome.err;
}

}  // namespace rnnvm::testing
