// What the fixtures' recorded answers do not show: spellings, rates and
// refusals.

#include <array>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "tests/support/command_test_base.h"

namespace rnnvm::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* kAidaX = "amp_aidax/model.json";
constexpr const char* kGuitarMl = "amp_guitarml/model.json";
constexpr const char* kNamLstm = "amp_nam_lstm/model.nam";
constexpr const char* kWaveNet = "amp_nam_wavenet/model.nam";

class AmpTest : public CommandTest {
 protected:
  std::string Edited(const std::string& fixture, const std::string& from,
                     const std::string& to) const {
    std::string text = Contents(FixturePath(fixture));
    EXPECT_GT(absl::StrReplaceAll({{from, to}}, &text), 0) << from;
    return Write("edited", text);
  }

  std::string Compiled(const std::string& model) const {
    const Outcome outcome = Command({"compile", model, "-o", Path("out.rvm")});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Contents(Path("out.rvm"));
  }
};

TEST_F(AmpTest, OtherSpellingsGiveTheSameProgram) {
  const std::string expected = Compiled(FixturePath(kNamLstm));
  const std::map<std::string, std::string> edits = {
      {"{\"version\"", "\xef\xbb\xbf\r\n{\"version\""},
      {", ", ",\r\n\t"},
      {"\"hidden_size\": 3, \"num_layers\": 2",
       "\"num_layers\": 2.0, \"hidden_size\": 30E-1"},
      {"\"config\"",
       "\"metadata\": {\"loudness\": -Infinity, \"gain\": NaN}, \"config\""}};
  for (const auto& [from, to] : edits)
    EXPECT_TRUE(Compiled(Edited(kNamLstm, from, to)) == expected) << to;
}

TEST_F(AmpTest, RecordsTheSampleRate) {
  const auto report = [](const char* fixture, const Words& flags = {}) {
    Words words = {"inspect", FixturePath(fixture)};
    words.insert(words.end(), flags.begin(), flags.end());
    return Command(words).out;
  };
  const auto has_rate = [](const std::string& rate) {
    return ::testing::ContainsRegex("sample_rate[ :=]+" + rate + "\n");
  };
  EXPECT_THAT(report(kAidaX), has_rate("44100"));
  EXPECT_THAT(report(kNamLstm), has_rate("48000"));
  EXPECT_THAT(report(kWaveNet), has_rate("96000"));
  EXPECT_THAT(report(kWaveNet, {"--metadata", "sample_rate=8000"}),
              has_rate("8000"));
  EXPECT_THAT(report(kGuitarMl), ::testing::Not(HasSubstr("sample_rate")));
}

TEST_F(AmpTest, TheStreamFlagChangesNothing) {
  for (const std::string fixture : {kAidaX, kNamLstm, kWaveNet}) {
    const std::string folder =
        FixturePath(fixture.substr(0, fixture.find('/')));
    const Outcome outcome =
        Command({"check", FixturePath(fixture), folder + "/inputs.npz",
                 "--expect", folder + "/outputs.npz", "--steps", "--stream"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
}

TEST_F(AmpTest, RefusesWhatItCannotFollow) {
  const std::vector<std::array<std::string, 4>> edits = {
      {kAidaX, "\"conv1d\"", "\"conv2d\"", "layer 1 (conv2d)"},
      {kAidaX, "\"tanh\"", "\"relu\"",
       "layer 4 (gru): 'activation' is \"relu\""},
      {kGuitarMl, "\"num_layers\": 2", "\"num_layers\": 1", "_l1"},
      {kGuitarMl, "\"state_dict\"", "\"other\"", "not a model of RTNeural"},
      {kGuitarMl, "\"model_data\"", "\"class_name\"", "without its weights"},
      {kNamLstm, "\"hidden_size\": 3", "\"hidden_size\": 2000000000",
       "too few weights"},
      {kNamLstm, "\"hidden_size\": 3", "\"hidden_size\": 2",
       "but its layers take"},
      {kNamLstm, "\"hidden_size\": 3", "\"hidden_size\": 2.5",
       "a whole number"},
      {kNamLstm, "\"0.5.2\"", "\"0.9.0\"", "only 0.5 to 0.7"},
      {kNamLstm, "]}", "]", "truncated or damaged"},
      {kWaveNet, "{\"active\": false}", "{\"active\": true}",
       "'conv_pre_film'"},
      {kWaveNet, "\"gated\"", "\"warmed\"", "the setting 'warmed'"}};
  for (const auto& [fixture, from, to, cause] : edits)
    EXPECT_THAT(Refusal(Edited(fixture, from, to)), HasSubstr(cause));
}

}  // namespace
}  // namespace rnnvm::testing
