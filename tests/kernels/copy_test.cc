#include <cstdint>

#include "kernels/reference/element.h"

#include "tests/kernels/harness.h"

namespace rnnvm::kernels::test {
namespace {

RNNVM_TEST_ON_EACH_ISA(CopyTest);

TEST_P(CopyTest, AnyTypeStridesAndBroadcast) {
  for (int i = 0; i < 300; ++i) {
    const auto dtype = static_cast<DType>(Pick({0, 0, 0, 1, 2, 3, 4, 5}));
    Sizes sizes(Pick({0, 1, 2, 2, 3, 4}));
    for (int64_t& size : sizes)
      size = sizes.size() < 3 ? Pick({1, 2, 4, 7, 16, 35, 70})
                              : Pick({1, 2, 5, 9});
    Sizes stored = sizes;
    for (int64_t& size : stored) size = Pick({size, size, size, 1});
    ASSERT_TRUE(
        Matches({Opcode::kCopy,
                 {Random(sizes, AnyLayout(), 99, dtype),
                  Random(stored, AnyLayout(), 99, dtype).Broadcast(sizes)}},
                kExact));
  }
}

TEST_P(CopyTest, GathersAndScattersSlices) {
  for (int i = 0; i < 100; ++i) {
    const auto dtype = static_cast<DType>(Pick({0, 0, 1, 3, 5}));
    const int64_t depth = Pick({1, 2, 3});
    const Sizes sizes = {4, 4, Pick({4, 19})};
    Sizes dense = {2, Pick({1, 5})};
    const Operand indices =
        Random({dense[0], dense[1], depth}, AnyLayout(), 3, DType::kI64);
    dense.insert(dense.end(), sizes.begin() + depth, sizes.end());
    const Operand data = Random(sizes, AnyLayout(), 99, dtype);
    const Operand slices = Random(dense, AnyLayout(), 99, dtype);
    ASSERT_TRUE(Matches({Opcode::kGather, {slices, data, indices}}, kExact));
    ASSERT_TRUE(Matches(
        {Opcode::kScatter, {data, indices, slices}, {}, {scatter::kAssign}},
        kExact));
  }
}

TEST_P(CopyTest, ReportsAnIndexOutOfRange) {
  for (const int index : {3, -4}) {
    const Operand indices =
        Operand::Of({2, 1}, {0, static_cast<double>(index)}, DType::kI64);
    const Fault fault =
        RunOnCpu({Opcode::kGather, {Random({2, 5}), Random({3, 5}), indices}},
                 settings_)
            .fault;
    EXPECT_EQ(fault.kind, Fault::Kind::kIndex);
    EXPECT_EQ((Sizes{fault.value, fault.low, fault.high}),
              (Sizes{index, -3, 2}));
  }
}

}  // namespace
}  // namespace rnnvm::kernels::test
