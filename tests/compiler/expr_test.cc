#include "compiler/ir/expr.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace rnnvm::ir {
namespace {

Expr SizeNamed(int id, const char* name) {
  return Expr::Symbol(id, name, {0, kMaxSize}, true);
}

TEST(Expr, HasOneFormForEqualPolynomials) {
  const Expr t = SizeNamed(0, "T");
  const Expr b = SizeNamed(1, "B");
  EXPECT_EQ((t + 1) * (b - 2), b * t - t * 2 + b - 2);
  EXPECT_EQ(FloorDiv(t * b * 6, b * 2), t * 3);
  EXPECT_EQ(Equal(t, b), Equal(b, t));
  EXPECT_EQ(Less(t, b), 1 - LessEqual(b, t));
  EXPECT_EQ((t * 2 - 3).ToString(), "2*T-3");
}

TEST(Expr, UsesWhatItKnowsOfBounds) {
  const Expr t = SizeNamed(0, "T");
  EXPECT_EQ(Max(t, 0), t);
  EXPECT_EQ(Min(t, t + 2), t);
  EXPECT_EQ(Max(t - Min(t, 1), 0), t - Min(t, 1));
  EXPECT_EQ(Equal(t, -1), 0);
  EXPECT_EQ(Min(t, std::numeric_limits<int64_t>::max()), t);
  EXPECT_FALSE(Less(t, 5).IsConstant());
}

// An expression, and its value worked out in plain integers.
std::pair<Expr, int64_t> RandomExpr(std::mt19937& random, int depth,
                                    const int64_t* sizes) {
  if (depth == 0) {
    const int pick = static_cast<int>(random() % 12);
    return pick < 6 ? std::pair(SizeNamed(pick % 2, "n"), sizes[pick % 2])
                    : std::pair(Expr(pick - 8), int64_t{pick - 8});
  }
  const auto [a, x] = RandomExpr(random, depth - 1, sizes);
  const auto [b, y] =
      RandomExpr(random, static_cast<int>(random() % depth), sizes);
  switch (random() % (y == 0 ? 9 : 11)) {
    case 0:
      return {a + b, x + y};
    case 1:
      return {a - b, x - y};
    case 2:
      return {a * b, x * y};
    case 3:
      return {Min(a, b), std::min(x, y)};
    case 4:
      return {Max(a, b), std::max(x, y)};
    case 5:
      return {Less(a, b), x < y};
    case 6:
      return {Equal(a, b), x == y};
    case 7:
      return {Or(a, b), x != 0 || y != 0};
    case 8:
      return {Select(a, b, 7), x != 0 ? y : 7};
    case 9:
      return {TruncDiv(a, b), x / y};
    default:
      return {Mod(a, b), (x % y + y) % y};
  }
}

TEST(Expr, SimplifyingKeepsValuesAndBounds) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    const int64_t sizes[] = {static_cast<int64_t>(random() % 7),
                             static_cast<int64_t>(random() % 4)};
    const auto [expr, value] = RandomExpr(random, 4, sizes);
    ASSERT_EQ(expr.Substitute([&](int id) { return Expr(sizes[id]); }), value)
        << expr.ToString();
    ASSERT_LE(expr.bounds().low, value) << expr.ToString();
    ASSERT_GE(expr.bounds().high, value) << expr.ToString();
  }
}

}  // namespace
}  // namespace rnnvm::ir
