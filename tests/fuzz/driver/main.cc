// libFuzzer's hooks:  rnnvm_fuzzer --reader=NAME [CORPUS | FILE...] [-flags]
// An empty CORPUS folder is first filled with the reader's seeds.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>

#include "tests/fuzz/driver/mutators.h"
#include "tests/fuzz/readers.h"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer names these.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace rnnvm::fuzz {
namespace {

const Reader* reader = nullptr;

const std::vector<std::string>& Seeds() {
  static const auto& seeds = *new std::vector<std::string>(reader->seeds());
  return seeds;
}

void Sow(const std::filesystem::path& corpus) {
  if (!is_directory(corpus) || !is_empty(corpus)) return;
  for (size_t k = 0; k < Seeds().size(); ++k)
    std::ofstream(corpus / std::to_string(k), std::ios::binary) << Seeds()[k];
}

std::string Mutate(std::string bytes, Dice& dice) {
  const std::string_view name = reader->name;
  if (dice.OneIn(12)) return MutateBytes(bytes);
  if (name == "program") return MutateProgram(bytes, dice);
  if (name == "onnx") return MutateOnnx(bytes, dice);
  if (name == "amp") return MutateJson(bytes, dice.Pick(Seeds()), dice);
  if (name == "pt2" || name == "keras")
    return MutateArchive(bytes, ".json", Seeds(), dice);
  if (name == "pickle") return MutateArchive(bytes, ".pkl", Seeds(), dice);
  if (name == "script") return MutateArchive(bytes, ".py", Seeds(), dice);
  return MutateBytes(bytes);
}

}  // namespace

int64_t Dice::Near(int64_t value) {
  constexpr std::array<int64_t, 11> kEdges = {64,
                                              257,
                                              65536,
                                              1 << 24,
                                              INT32_MAX,
                                              INT32_MIN,
                                              int64_t{1} << 31,
                                              int64_t{1} << 40,
                                              int64_t{1} << 62,
                                              INT64_MAX,
                                              INT64_MIN};
  if (OneIn(4)) return Pick(kEdges);
  const uint64_t base = OneIn(2) ? value : 2;
  return static_cast<int64_t>(base + Below(9) - 4);
}

std::string MutateBytes(std::string bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size,
                                bytes.size()));
  return bytes;
}

extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  for (const std::string word : std::span(*words + 1, *count - 1)) {
    for (const Reader& each : Readers()) {
      if (word == "--reader=" + std::string(each.name)) reader = &each;
    }
    if (reader != nullptr) Sow(word);
  }
  if (reader != nullptr) return 0;
  std::cerr
      << "Give --reader=NAME first. tests/fuzz/readers.cc has the names.\n";
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string problem = reader->read({data, data + size});
  if (problem.empty()) return 0;
  std::cerr << "BROKEN PROMISE: " << problem << '\n';
  std::abort();
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  Dice dice(seed);
  const std::string bytes = Mutate({data, data + size}, dice);
  if (bytes.size() > max_size) return size;
  std::ranges::copy(bytes, data);
  return bytes.size();
}
// NOLINTEND(readability-identifier-naming)

}  // namespace rnnvm::fuzz
