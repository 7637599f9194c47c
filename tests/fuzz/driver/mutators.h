// Changes that keep enough of a format intact to get past its parser.

#ifndef RNNVM_TESTS_FUZZ_DRIVER_MUTATORS_H_
#define RNNVM_TESTS_FUZZ_DRIVER_MUTATORS_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace rnnvm::fuzz {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  // `count` is positive.
  size_t Below(size_t count) { return engine_() % count; }
  bool OneIn(size_t count) { return Below(count) == 0; }
  template <typename Range>
  decltype(auto) Pick(Range&& range) {
    return *std::next(std::begin(range), Below(std::size(range)));
  }
  // A neighbour of `value`, a small number, or one at the edge of a type.
  int64_t Near(int64_t value);

 private:
  std::mt19937 engine_;
};

// libFuzzer's own mutation.
std::string MutateBytes(std::string bytes);

// Each falls back to MutateBytes if the input is not of its format.
std::string MutateProgram(std::string bytes, Dice& dice);
std::string MutateOnnx(std::string bytes, Dice& dice);

// Changes a token or an item, with words from `donor`.
std::string MutateJson(const std::string& text, const std::string& donor,
                       Dice& dice);

// Changes one member whose name ends in `ending`. Text borrows words and lines
// from `donors`, which are archives too.
std::string MutateArchive(std::string bytes, std::string_view ending,
                          const std::vector<std::string>& donors, Dice& dice);

}  // namespace rnnvm::fuzz

#endif  // RNNVM_TESTS_FUZZ_DRIVER_MUTATORS_H_
