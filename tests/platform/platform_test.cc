#include <bit>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <limits>
#include <string>

#include "gmock/gmock.h"
#include "platform/float_mode.h"
#include "platform/host/output.h"
#include "platform/plugin.h"

namespace rnnvm::platform {
namespace {

TEST(FloatMode, FlushesDenormalsWhereItCanAndIsRestored) {
  const auto halved = [] {
    volatile float smallest = std::numeric_limits<float>::min();
    volatile float half = smallest / 2;
    return std::bit_cast<uint32_t>(float{half});
  };
  {
    const ScopedFloatMode mode;
#ifdef __wasm__
    EXPECT_NE(halved(), 0);
#else
    EXPECT_EQ(halved(), 0);
#endif
  }
  EXPECT_NE(halved(), 0);
}

TEST(Plugin, IsFoundBesideTheBinaryOrRefusedWithTheCause) {
  std::string problem;
#if RNNVM_PLUGINS
  using Version = const char* (*)();
  void* version = FindInPlugin(RNNVM_SHARED_LIBRARY, "rnnvm_version", problem);
  ASSERT_NE(version, nullptr) << problem;
  EXPECT_THAT(reinterpret_cast<Version>(version)(), testing::HasSubstr("."));
  EXPECT_EQ(FindInPlugin("no_such_library", "f", problem), nullptr);
  EXPECT_THAT(problem, testing::HasSubstr("it belongs in"));
#else
  EXPECT_EQ(FindInPlugin("library", "f", problem), nullptr);
  EXPECT_THAT(problem, testing::HasSubstr("loads no plug-ins"));
#endif
}

// tests/tools and tests/faults have much more of this for Linux.
#if RNNVM_WINDOWS || RNNVM_POSIX
TEST(Output, ReplacesAFileAndLeavesNoDraft) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::current_path() / "output_test";
  fs::remove_all(folder);
  const std::string path = (folder / "out").string();
  EXPECT_EQ(WriteWholeFile(path, "x"), std::errc::no_such_file_or_directory);
  fs::create_directory(folder);
  EXPECT_FALSE(WriteWholeFile(path, "the first contents"));
  EXPECT_FALSE(WriteWholeFile(path, "a\nb"));
  std::ifstream file(path, std::ios::binary);
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(file), {}), "a\nb");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}
#endif

}  // namespace

}  // namespace rnnvm::platform
