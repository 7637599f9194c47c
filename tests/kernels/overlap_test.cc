#include "kernels/reference/overlap.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <set>

#include "kernels/reference/odometer.h"

namespace rnnvm::kernels {
namespace {

std::array<float, 1000> memory;

Tensor View(int64_t offset, std::array<int64_t, 3> sizes,
            std::array<int64_t, 3> strides) {
  return {.data = &memory[500 + offset],
          .present = true,
          .rank = 3,
          .sizes = {sizes[0], sizes[1], sizes[2]},
          .strides = {strides[0], strides[1], strides[2]}};
}

bool MayOverlap(const Tensor& a, const Tensor& b) {
  return kernels::MayOverlap(
      a, b, static_cast<char*>(b.data) - static_cast<char*>(a.data));
}

bool ShareAnElement(const Tensor& a, const Tensor& b) {
  std::set<const float*> elements;
  for (Odometer at(a); !at.done(); at.Next())
    elements.insert(static_cast<float*>(a.data) + at.Offset(a));
  for (Odometer at(b); !at.done(); at.Next()) {
    if (elements.contains(static_cast<float*>(b.data) + at.Offset(b)))
      return true;
  }
  return false;
}

TEST(OverlapTest, TellsInterleavedHalvesApart) {
  const auto half = [](int64_t offset) {
    return View(offset, {5, 2, 4}, {16, 8, 1});
  };
  EXPECT_FALSE(MayOverlap(half(0), half(4)));
  EXPECT_TRUE(MayOverlap(half(0), half(3)));
  EXPECT_TRUE(MayOverlap(half(0), half(5)));
}

TEST(OverlapTest, NeverMissesAnOverlap) {
  std::mt19937 random(1);
  const auto between = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int i = 0; i < 5000; ++i) {
    const std::array sizes = {between(1, 3), between(1, 3), between(1, 3)};
    const std::array strides = {between(-30, 30), between(-9, 9),
                                between(-2, 2)};
    const Tensor a = View(0, sizes, strides);
    const Tensor b = View(
        between(-40, 40), sizes,
        i % 4 == 0 ? std::array{strides[1], -strides[0], strides[2]} : strides);
    ASSERT_TRUE(MayOverlap(a, b) || !ShareAnElement(a, b)) << i;
  }
}

}  // namespace
}  // namespace rnnvm::kernels
