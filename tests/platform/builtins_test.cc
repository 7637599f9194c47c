// The standard forms of the builtins, which otherwise only MSVC gets.

// Another namespace keeps them apart from the runtime's own forms.
#define RNNVM_NO_EXTENSIONS
#define rnnvm rnnvm_standard  // NOLINT(readability-identifier-naming)
#include "platform/builtins.h"
#undef rnnvm

#include <cstdint>
#include <vector>

#include "gtest/gtest.h"

namespace rnnvm_standard::platform {
namespace {

#ifdef __GNUC__
TEST(Builtins, TheStandardFormsFindTheSameOverflows) {
  std::vector<int64_t> values = {INT64_MIN, INT64_MAX};
  for (const int64_t size : {0LL, 1LL, 2LL, 3LL, 1LL << 31, 1LL << 32,
                             3037000499LL, 3037000500LL, 1LL << 62})
    values.insert(values.end(), {size, -size});
  for (const int64_t a : values) {
    for (const int64_t b : values) {
      int64_t got = 0;
      int64_t want = 0;
      EXPECT_EQ(AddOverflows(a, b, got), __builtin_add_overflow(a, b, &want))
          << a << " + " << b;
      EXPECT_EQ(got, want);
      EXPECT_EQ(MultiplyOverflows(a, b, got),
                __builtin_mul_overflow(a, b, &want))
          << a << " * " << b;
      EXPECT_EQ(got, want);
    }
  }
}
#endif

}  // namespace
}  // namespace rnnvm_standard::platform
