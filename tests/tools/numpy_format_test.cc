#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "tests/support/command_test_base.h"
#include "tools/cli/numpy_format.h"

namespace rnnvm::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

absl::StatusOr<cli::Array> Decode(const std::string& type,
                                  const std::string& order,
                                  const std::string& shape,
                                  const std::string& data) {
  const std::string header = "{'descr': '" + type +
                             "', 'fortran_order': " + order +
                             ", 'shape': " + shape + ", }\n";
  return cli::DecodeNpy("\x93NUMPY" +
                        std::string{1, 0, static_cast<char>(header.size()), 0} +
                        header + data);
}

std::string Error(const absl::StatusOr<cli::Array>& array) {
  return std::string(array.status().message());
}

TEST(NumpyFormatTest, RoundTripsEveryRank) {
  for (const cli::Array& array : {Floats({}, {1.5}), Floats({0}, {}),
                                  Integers({2, 1}, {-1, int64_t{1} << 60})}) {
    const cli::Array decoded = cli::DecodeNpy(cli::EncodeNpy(array)).value();
    EXPECT_EQ(decoded.Type(), array.Type());
    EXPECT_EQ(decoded.bytes, array.bytes);
  }
}

TEST(NumpyFormatTest, ReadsFortranOrder) {
  EXPECT_THAT(Elements(Decode("|u1", "True", "(2, 3)", "\1\4\2\5\3\6").value()),
              ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(NumpyFormatTest, ReadsBigEndianHalves) {
  EXPECT_THAT(
      Elements(Decode(">f2", "False", "(2,)", {'\x3e', 0, '\x80', 1}).value()),
      ElementsAre(1.5, -0x1p-24));
}

TEST(NumpyFormatTest, ReadsLaterVersions) {
  const std::string header =
      "{'descr': '|u1', 'fortran_order': False, 'shape': (1,)}\n";
  for (const char version : {2, 3}) {
    const std::string start = {version, 0, static_cast<char>(header.size()),
                               0,       0, 0};
    EXPECT_THAT(
        Elements(cli::DecodeNpy("\x93NUMPY" + start + header + "\7").value()),
        ElementsAre(7));
  }
}

TEST(NumpyFormatTest, WidensOtherIntegers) {
  EXPECT_THAT(Elements(Decode("<i2", "False", "(1,)", "\xfe\xff").value()),
              ElementsAre(-2));
  EXPECT_THAT(Elements(Decode(">u2", "False", "(1,)", "\xff\xfe").value()),
              ElementsAre(65534));
  EXPECT_FALSE(Decode("<u8", "False", "(1,)", std::string(8, '\xff')).ok());
}

TEST(NumpyFormatTest, RefusesWhatItCannotRead) {
  EXPECT_THAT(Error(Decode("|O", "False", "(1,)", "12345678")),
              HasSubstr("astype"));
  EXPECT_THAT(Error(Decode("<f4", "False", "(2,)", "1234567")),
              HasSubstr("truncated"));
  EXPECT_THAT(Error(Decode("<f4", "False", "(4611686018427387904, 4)", "")),
              HasSubstr("does not fit"));
  EXPECT_THAT(Error(Decode("<f4", "False", "(x,)", "")), HasSubstr("damaged"));
}

TEST(NumpyFormatTest, MemberNamesAreDistinctAndNoPaths) {
  EXPECT_THAT(cli::MemberNames({{"/a/b.0"}, {":a:b.0"}, {""}}),
              ElementsAre("_a_b.0", "_a_b.0_1", "_2"));
}

}  // namespace

}  // namespace rnnvm::testing
