#include "compiler/import/common/products.h"

#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "compiler/import/common/shape_ops.h"

namespace rnnvm::compiler {

Value Dft(Builder& b, Value x, const Expr& length, bool one_sided,
          bool inverse) {
  constexpr int64_t kMaxLength = 4096;
  const int64_t size = length.AsConstant().value_or(0);
  const int64_t parts = x.dim(-1).AsConstant().value_or(0);
  if (x.rank() < 2 || parts < 1 || parts > 2)
    return b.Fail("the last axis must have size 1 (real) or 2 (complex)");
  if (size < 1 || size > kMaxLength) {
    return Refuse(b, "the transform's length is ", length.ToString(),
                  ", but must be a constant up to ", kMaxLength);
  }
  const int64_t bins = one_sided ? size / 2 + 1 : size;
  if (!b.Afford(2.0 * sizeof(float) * size * parts * bins)) return {};
  const double gain = inverse ? 1.0 / size : 1;
  const double turn = (inverse ? 2 : -2) * std::numbers::pi / size;
  std::vector<float> basis;
  for (int64_t row = 0; row < size * parts; ++row) {
    for (int64_t bin = 0; bin < bins; ++bin) {
      // An imaginary input is a quarter turn ahead.
      const double angle = turn * (row / parts * bin % size) +
                           row % parts * std::numbers::pi / 2;
      basis.push_back(gain * std::cos(angle));
      basis.push_back(gain * std::sin(angle));
    }
  }
  const Expr used = Min(x.dim(-2), size);
  const Value rows =
      MergeAxes(b, b.Narrow(x, -2, 0, used), x.rank() - 2, x.rank() - 1);
  const Value matrix =
      b.Narrow(b.Floats({size * parts, 2 * bins}, basis), 0, 0, used * parts);
  const Value spectrum =
      b.Reshape(b.MatMul(rows, matrix),
                Joined(SubShape(x.shape(), 0, x.rank() - 2), {bins, 2}));
  return b.Cast(spectrum, x.dtype());
}

}  // namespace rnnvm::compiler
