// Integer and interval arithmetic that the two halves of Expr share.

#ifndef RNNVM_COMPILER_IR_EXPR_INTERNAL_H_
#define RNNVM_COMPILER_IR_EXPR_INTERNAL_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/numeric/int128.h"
#include "compiler/ir/expr.h"

namespace rnnvm::ir {

inline constexpr Bounds kUnbounded;

inline int64_t WrapAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + b);
}

inline int64_t WrapMultiply(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * b);
}

inline bool IsCondition(Bounds x) { return x.low >= 0 && x.high <= 1; }

inline int64_t Saturate(absl::int128 x) {
  return static_cast<int64_t>(
      std::clamp<absl::int128>(x, kUnbounded.low, kUnbounded.high));
}

inline Bounds AddBounds(Bounds a, Bounds b) {
  const auto end = [](int64_t x, int64_t y, int64_t open) {
    return x == open || y == open ? open : Saturate(absl::int128{x} + y);
  };
  return {end(a.low, b.low, kUnbounded.low),
          end(a.high, b.high, kUnbounded.high)};
}

inline Bounds MultiplyBounds(Bounds a, Bounds b) {
  const auto times = [](int64_t x, int64_t y) {
    const bool open = x == kUnbounded.high || y == kUnbounded.high;
    const int64_t product = Saturate(absl::int128{x} * y);
    return open && product < 0 ? kUnbounded.low : product;
  };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high),
                   times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

inline Bounds MinBounds(Bounds a, Bounds b) {
  return {std::min(a.low, b.low), std::min(a.high, b.high)};
}

inline Bounds MaxBounds(Bounds a, Bounds b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high)};
}

// The constant becomes a last term without factors.
std::vector<Term> TermsWithConstant(const Expr& x);

// The atom without simplification, or a constant if its bounds allow only one
// value.
Expr MakeAtom(Atom::Kind kind, std::vector<Expr> operands, Bounds bounds);

}  // namespace rnnvm::ir

#endif  // RNNVM_COMPILER_IR_EXPR_INTERNAL_H_
