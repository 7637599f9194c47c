// A damaged file may compile or be refused, but must not crash or hang.

#include <cstddef>
#include <random>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "tests/support/command_test_base.h"
#include "tests/support/model_files.h"

namespace rnnvm::testing {
namespace {

constexpr int kRounds = 60;

class DamageTest : public CommandTest,
                   public ::testing::WithParamInterface<std::string> {
 protected:
  // Copying a byte from elsewhere keeps most text well-formed.
  std::string Damaged(std::string bytes) {
    if (bytes.empty()) return bytes;
    const size_t at = random_() % bytes.size();
    if (random_() % 8 == 0) return bytes.substr(0, at);
    bytes[at] = absl::ascii_isdigit(bytes[at])
                    ? '0' + random_() % 10
                    : bytes[random_() % bytes.size()];
    return bytes;
  }

  // An archive's checksums would hide the damage, so it goes into a member.
  std::string DamagedFile(const std::string& bytes) {
    if (!bytes.starts_with("PK")) return Write("damaged", Damaged(bytes));
    Members members = Unzip(bytes);
    Words parsed;
    for (const auto& [name, unused] : members) {
      if (name.ends_with(".py") || name.ends_with(".pkl") ||
          name.ends_with(".json") || name.ends_with(".h5"))
        parsed.push_back(name);
    }
    std::string& member = members[parsed[random_() % parsed.size()]];
    member = Damaged(member);
    return Write("damaged", Zip(members));
  }

 private:
  // --gtest_shuffle tries other damage.
  std::mt19937 random_{::testing::GTEST_FLAG(shuffle)
                           ? ::testing::UnitTest::GetInstance()->random_seed()
                           : 1u};
};

TEST_P(DamageTest, EndsWithAStatus) {
  const auto compile = [&](const std::string& model) {
    Words words = {"compile", model, "-o", Path("out.rvm")};
    if (!GetParam().starts_with("keras") && !GetParam().starts_with("amp"))
      words.insert(words.end(), {"--input", "2,5,4"});
    return Command(words);
  };
  const std::string bytes = Contents(FixturePath(GetParam()));
  // Otherwise every round could be refused before it reached the damage.
  const Outcome intact = compile(
      Write("intact", bytes.starts_with("PK") ? Zip(Unzip(bytes)) : bytes));
  if (LacksHdf5(intact)) GTEST_SKIP();
  ASSERT_EQ(intact.status, 0) << intact.err;
  int refused = 0;
  for (int round = 0; round < kRounds; ++round) {
    const Outcome outcome = compile(DamagedFile(bytes));
    ASSERT_LE(outcome.status, 1) << outcome.err;
    refused += outcome.err.starts_with("error: ");
  }
  EXPECT_GT(refused, 0);
}

INSTANTIATE_TEST_SUITE_P(
    Formats, DamageTest,
    ::testing::Values("indexing/model.onnx.onnx", "reductions/model.onnx.onnx",
                      "spatial/model.export.pt2", "rearranging/model.core.pt2",
                      "loops/model.script.pt", "lazy_state/model.script.pt",
                      "attention/model.trace.pt", "keras2_tagger/model.h5",
                      "keras3_nested/model.keras", "amp_aidax/model.json",
                      "amp_nam_wavenet/model.nam"),
    [](const auto& test) {
      return absl::StrReplaceAll(test.param, {{"/model", ""}, {".", "_"}});
    });

}  // namespace

}  // namespace rnnvm::testing
