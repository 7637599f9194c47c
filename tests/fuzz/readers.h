// One entry point for each reader of untrusted bytes.

#ifndef RNNVM_TESTS_FUZZ_READERS_H_
#define RNNVM_TESTS_FUZZ_READERS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rnnvm::fuzz {

struct Reader {
  std::string_view name;
  // Refusing the bytes is fine. Returns what went wrong otherwise, or "".
  std::string (*read)(const std::string& bytes);
  // Sound inputs, made from the project's fixtures.
  std::vector<std::string> (*seeds)();
};

std::span<const Reader> Readers();

// A member that a seed's archive may have, with a value of --input on each
// line.
inline constexpr const char* kInputsMember = "fuzz_inputs";

}  // namespace rnnvm::fuzz

#endif  // RNNVM_TESTS_FUZZ_READERS_H_
