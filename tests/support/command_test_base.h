// A fixture for tests that use the rnnvm command as a user would.

#ifndef RNNVM_TESTS_SUPPORT_COMMAND_TEST_BASE_H_
#define RNNVM_TESTS_SUPPORT_COMMAND_TEST_BASE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tools/cli/array.h"

namespace rnnvm::testing {

using Words = std::vector<std::string>;

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

// Whether a Keras file was refused because of how rnnvm was configured.
inline bool LacksHdf5(const Outcome& outcome) {
  return outcome.err.find("built without HDF5") != std::string::npos;
}

cli::Array Floats(std::vector<int64_t> shape, const std::vector<float>& values);
cli::Array Integers(std::vector<int64_t> shape,
                    const std::vector<int64_t>& values);
std::vector<double> Elements(const cli::Array& array);

// The contents of a file that must exist.
std::string Contents(const std::string& path);
// Such as "lstm/model.script.pt".
std::string FixturePath(const std::string& name);

// Each test has a folder of its own.
class CommandTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  std::string Path(const std::string& name) const { return folder_ / name; }
  // Both return the path.
  std::string Write(const std::string& name, const std::string& bytes) const;
  std::string Write(const std::string& name, const cli::Array& array) const;

  static Outcome Command(const Words& words);
  // Runs a model or a program, which must succeed.
  cli::Arrays Outputs(const std::string& program, const cli::Arrays& inputs,
                      const Words& flags = {}) const;
  // Compiles a model, which must fail and leave no file. Returns the message.
  std::string Refusal(const std::string& model, const Words& flags = {}) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace rnnvm::testing

#endif  // RNNVM_TESTS_SUPPORT_COMMAND_TEST_BASE_H_
