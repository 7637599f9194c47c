#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "tests/kernels/harness.h"

namespace rnnvm::kernels::test {
namespace {

RNNVM_TEST_ON_EACH_ISA(FftTest);

Operand RootsOfUnity(int64_t length) {
  std::vector<double> roots(2 * length);
  for (int64_t k = 0; k < length; ++k) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(k) /
                         static_cast<double>(length);
    roots[k] = std::cos(angle);
    roots[length + k] = std::sin(angle);
  }
  return Operand::Of({2, length}, roots).Constant();
}

TEST_P(FftTest, EachKindAtLengthsOfAnyFactors) {
  for (const int64_t length :
       {1, 2, 3, 4, 6, 16, 30, 34, 64, 77, 98, 128, 320, 400, 512}) {
    for (int kind = 0; kind < (length % 2 == 0 ? 4 : 2); ++kind) {
      const bool inverse = kind % 2 == 1;
      const bool is_real = kind >= 2;
      const int64_t frames = Pick({1, 2});
      const Operand signal =
          Random({frames, is_real ? 1 : 2, length}, AnyLayout());
      const Operand spectrum =
          Random({frames, 2, is_real ? length / 2 + 1 : length}, AnyLayout());
      const Operand window =
          Coin() ? Random({length}, Layout::kScrambled) : Operand();
      ASSERT_TRUE(
          Matches({Opcode::kFft,
                   {inverse ? signal : spectrum, inverse ? spectrum : signal,
                    RootsOfUnity(length), window},
                   {},
                   {inverse ? 1 : 0},
                   {1 / std::sqrt(static_cast<float>(length))}}))
          << "length " << length << ", kind " << kind;
    }
  }
}

}  // namespace
}  // namespace rnnvm::kernels::test
