// Under the sanitizers, these are tests of safety too.

#include <filesystem>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tests/fuzz/readers.h"
#include "tests/support/command_test_base.h"

namespace rnnvm::fuzz {
namespace {

class Replay : public ::testing::TestWithParam<Reader> {};

TEST_P(Replay, SeedsAndFindings) {
  const std::vector<std::string> seeds = GetParam().seeds();
  EXPECT_GT(seeds.size(), 3);
  for (const std::string& seed : seeds) EXPECT_EQ(GetParam().read(seed), "");

  const auto folder = std::filesystem::path(RNNVM_SOURCE_DIR) /
                      "tests/fuzz/findings" / GetParam().name;
  if (!std::filesystem::exists(folder)) return;
  for (const auto& finding : std::filesystem::directory_iterator(folder))
    EXPECT_EQ(GetParam().read(testing::Contents(finding.path())), "")
        << finding.path();
}

INSTANTIATE_TEST_SUITE_P(
    Readers, Replay, ::testing::ValuesIn(Readers().begin(), Readers().end()),
    [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace rnnvm::fuzz
