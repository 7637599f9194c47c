// Text that a program carries, from the flag to each reader.

#include <string>

#include "gmock/gmock.h"
#include "rnnvm/rnnvm.hpp"
#include "tests/support/command_test_base.h"

namespace rnnvm::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

class MetadataTest : public CommandTest {
 protected:
  const std::string model_ = RNNVM_SOURCE_DIR "/examples/demo/waveform.onnx";
};

TEST_F(MetadataTest, ReachesInspectAndTheApi) {
  const std::string path = Path("m.rvm");
  ASSERT_EQ(Command({"compile", model_, "-o", path, "--metadata", "rate=16000",
                     "--metadata", "note=a=b\x1b[2J", "--metadata", "empty="})
                .status,
            0);
  const Result<Program> program = Program::Load(path);
  EXPECT_THAT(
      program->metadata(),
      ElementsAre(Pair("empty", ""), Pair("note", "a=b\x1b[2J"),
                  Pair("producer", std::string("rnnvm ") + rnnvm_version()),
                  Pair("rate", "16000")));
  EXPECT_EQ(rnnvm_program_metadata(program->get(), "absent"), nullptr);
  EXPECT_THAT(Command({"inspect", path}).out, HasSubstr("note: a=b\\x1b[2J\n"));
  EXPECT_THAT(Command({"inspect", path, "--json"}).out,
              HasSubstr(R"("rate": "16000")"));
}

TEST_F(MetadataTest, BadEntriesAreRefused) {
  EXPECT_THAT(Refusal(model_, {"--metadata", "rate"}), HasSubstr("KEY=VALUE"));
  EXPECT_THAT(Refusal(model_, {"--metadata", "producer=me"}),
              HasSubstr("taken"));
  EXPECT_THAT(Refusal(model_, {"--metadata", "a=" + std::string(5000, 'x')}),
              HasSubstr("4096 bytes"));
}

TEST_F(MetadataTest, AFileOfFormat1HasNone) {
  EXPECT_THAT(Program::Load(RNNVM_SOURCE_DIR
                            "/tests/compatibility/format1/lstm/program.rvm")
                  ->metadata(),
              ElementsAre());
}

}  // namespace

}  // namespace rnnvm::testing
