#include "tests/fuzz/seeds.h"

#include <algorithm>
#include <filesystem>
#include <span>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/readers.h"
#include "tests/support/command_test_base.h"
#include "tests/support/model_files.h"
#include "tools/cli/numpy_format.h"

namespace rnnvm::fuzz {
namespace {

using std::filesystem::path;
using testing::Contents;

// Those of the tests' files that end in `extension`, findings aside.
std::vector<path> Files(std::string_view extension) {
  std::vector<path> files;
  for (const char* folder : {"/tests/compiler", "/tests/compatibility"}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(
             std::string(RNNVM_SOURCE_DIR) + folder)) {
      if (entry.path().extension() == extension) files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> AllContents(std::string_view extension) {
  std::vector<std::string> contents;
  for (const path& file : Files(extension)) contents.push_back(Contents(file));
  return contents;
}

// The shapes of the fixture's inputs.
std::string InputsBeside(const path& model) {
  const path folder = model.parent_path();
  if (!std::filesystem::exists(folder / "flags")) return "";
  const bool steps =
      Contents(folder / "flags").find("--steps") != std::string::npos;
  std::string lines;
  for (const cli::Array& array :
       cli::ReadArrays(folder / "inputs.npz").value_or(cli::Arrays())) {
    const auto shape = std::span(array.shape).subspan(steps ? 1 : 0);
    absl::StrAppend(&lines, absl::StrJoin(shape, ","), ":",
                    rnnvm_dtype_name(array.dtype), "\n");
  }
  return lines;
}

std::vector<std::string> Archives(std::string_view extension) {
  std::vector<std::string> archives;
  for (const path& file : Files(extension)) {
    testing::Members members = testing::Unzip(Contents(file));
    if (extension == ".pt") members[kInputsMember] = InputsBeside(file);
    archives.push_back(testing::Zip(members));
  }
  return archives;
}

}  // namespace

std::vector<std::string> ProgramSeeds() { return AllContents(".rvm"); }
std::vector<std::string> OnnxSeeds() { return AllContents(".onnx"); }
std::vector<std::string> ExportedSeeds() { return Archives(".pt2"); }
std::vector<std::string> ScriptSeeds() { return Archives(".pt"); }

std::vector<std::string> KerasSeeds() {
  std::vector<std::string> seeds = Archives(".keras");
  for (const path& file : Files(".h5")) seeds.push_back(Contents(file));
  return seeds;
}

std::vector<std::string> AmpSeeds() {
  std::vector<std::string> seeds = AllContents(".json");
  for (const path& file : Files(".nam")) seeds.push_back(Contents(file));
  return seeds;
}

std::vector<std::string> NumpySeeds() {
  std::vector<std::string> seeds = AllContents(".npz");
  for (const path& file : Files(".npz")) {
    for (const cli::Array& array :
         cli::ReadArrays(file).value_or(cli::Arrays()))
      seeds.push_back(cli::EncodeNpy(array));
  }
  return seeds;
}

const std::vector<Program>& StatefulPrograms() {
  static const auto& programs = *[] {
    auto* loaded = new std::vector<Program>;
    for (const path& file : Files(".rvm")) {
      Program program = *Program::Load(file);
      if (program.state_count() > 0) loaded->push_back(std::move(program));
    }
    return loaded;
  }();
  return programs;
}

std::vector<std::string> StateSeeds() {
  std::vector<std::string> seeds;
  char index = 0;
  for (const Program& program : StatefulPrograms()) {
    Context context = LimitedContext(program, 0);
    for (int call = 0; call < 2; ++call) {
      for (const auto& saved : {context.SaveState(), context.SaveRow(0)}) {
        if (!saved) continue;
        seeds.push_back(
            index + std::string(reinterpret_cast<const char*>(saved->data()),
                                saved->size()));
      }
      RunOnce(program, context, 3);
    }
    ++index;
  }
  return seeds;
}

}  // namespace rnnvm::fuzz
