// Sound files, and recordings that a stream takes in pieces.

#include "tools/cli/sound.h"

#include <sstream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "tests/support/command_test_base.h"
#include "tests/support/model_files.h"

namespace rnnvm::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The model sums three samples around every second one: hop 2, delay 1.
class SoundTest : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    model = Write("model.onnx",
                  OnnxModel(R"(g (float[B, 1, T] x) => (float[B, 1, S] y) {
        w = Constant<value = float[1, 1, 3] {1, 1, 1}>()
        y = Conv<strides = [2], pads = [0, 2]>(x, w) })"));
    program = Path("program.rvm");
    ASSERT_EQ(Command({"compile", model, "-o", program, "--stream", "--delay",
                       "1", "--metadata", "sample_rate=8000"})
                  .status,
              0);
  }

  std::string Wav(cli::Array samples, int rate, int encoding = kPcm16) const {
    samples.time_axis = 0;
    samples.sound = {rate, encoding};
    std::ostringstream warnings;
    return Write("in.wav", cli::EncodeWav(samples, warnings).value());
  }

  cli::Array Result() const {
    return cli::DecodeSound(Contents(Path("out.wav"))).value();
  }

  Outcome Play(const std::string& file, const std::string& sound) const {
    return Command({"run", file, sound, "-o", Path("out.wav")});
  }

  static constexpr int kPcm16 = 2;
  static constexpr int kFloat = 6;
  std::string model;
  std::string program;
};

TEST_F(SoundTest, AStreamPlaysASoundOfAnyLengthAtItsOwnRate) {
  const Outcome outcome =
      Play(program, Wav(Floats({7}, {0.25, 0.125, 0, 0.5, 0.75, 0, 0}), 8000));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("1 samples are clipped"));
  EXPECT_THAT(Elements(Result()), ElementsAre(0, 0.375, 32767.0 / 32768));
  EXPECT_EQ(Result().sound.rate, 4000);
}

TEST_F(SoundTest, ChannelsOfInt16KeepTheirPlaces) {
  const std::string negate =
      Write("negate.onnx",
            OnnxModel("g (int16[2, T] x) => (int16[2, T] y) { y = Neg(x) }"));
  ASSERT_EQ(
      Play(negate, Wav(Floats({3, 2}, {0.5, 0, 0.25, -0.125, 0, 0.75}), 44100))
          .status,
      0);
  EXPECT_THAT(Elements(Result()), ElementsAre(-0.5, 0, -0.25, 0.125, 0, -0.75));
  EXPECT_THAT(Play(negate, Wav(Floats({1, 2}, {1e-6F, 0}), 44100, kFloat)).err,
              HasSubstr("more than 16 bits"));
}

TEST_F(SoundTest, WhatDoesNotFitIsRefused) {
  EXPECT_THAT(Play(program, Wav(Floats({2}, {0, 0}), 16000)).err,
              HasSubstr("16000 Hz, but the program takes 8000 Hz"));
  EXPECT_THAT(Play(program, Wav(Floats({2, 2}, {0, 0, 0, 0}), 8000)).err,
              HasSubstr("number of channels is 2"));
  EXPECT_THAT(Play(program, Write("cut.wav", "RIFF....")).err,
              HasSubstr("not a sound"));
}

TEST_F(SoundTest, ChunksAreCheckedAgainstTheWholeAnswer) {
  const std::string x =
      Write("x.npy", Floats({2, 1, 6}, {1, 2, 3, 4, 5, 6, 0, 0, 1, 0, 0, 0}));
  const auto check = [&](const std::string& chunk, float second) {
    const std::string y =
        Write("y.npy", Floats({2, 1, 3}, {6, second, 11, 1, 1, 0}));
    return Command({"check", program, x, "--expect", y, "--chunk", chunk});
  };
  EXPECT_THAT(check("4", 12).out, HasSubstr("the last 1 of 3 positions"));
  EXPECT_EQ(check("2", 12).status, 0);
  EXPECT_EQ(check("2", 13).status, 1);
  EXPECT_THAT(check("3", 12).err, HasSubstr("multiple of the hop, 2"));
  EXPECT_EQ(Command({"check", program, x, "--against", model, "--chunk", "2",
                     "--atol", "0"})
                .status,
            0);
  EXPECT_EQ(
      Command({"bench", program, x, "--chunk", "2", "--runs", "5"}).status, 0);
  EXPECT_THAT(Command({"run", model, x, "--chunk", "2"}).err,
              HasSubstr("with --stream"));
  EXPECT_THAT(Command({"inspect", program}).out, HasSubstr("hop 2, delay 1"));
}

}  // namespace
}  // namespace rnnvm::testing
