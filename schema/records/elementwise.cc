// The records of the primitives that treat each element on its own.

#include "schema/map_code.h"
#include "schema/records/rules.h"

namespace rnnvm::schema::records {
namespace {

bool IsValidMap(const Attributes& map) {
  return MapCode(map).IsValid(map.tensor_count - 1, map.format_version);
}

bool FitsMap(const Call& call) {
  return std::ranges::all_of(call.tensors, [&](const Tensor& x) {
    return SameShape(x, call.tensors[0]);
  });
}

Cost MapCost(const Call& call) {
  return {Count(call.tensors[0]) * static_cast<double>(MapCode(call).size())};
}

// It may divide by zero.
bool IsOnIntegers(const Attributes& map) {
  return MapCode(map).domain() == Domain::kInteger;
}

bool FitsCopy(const Call& call) {
  return Alike(call.tensors[0], call.tensors[1]);
}

bool FitsIota(const Call& call) {
  return IsI64(call.tensors[0]) && call.tensors[0].rank == 1;
}

bool FitsCheckRange(const Call& call) { return IsI64(call.tensors[0]); }

}  // namespace

constinit const Record kCopy = {.since = 1,
                                .summary = "Strided copy",
                                .tensors = "wr",
                                .scalars = "",
                                .ints = 0,
                                .floats = 0,
                                .has_valid_attributes = NoAttributes,
                                .has_valid_shapes = FitsCopy,
                                .has_packable_weights = NoWeights,
                                .cost = NoArithmetic,
                                .can_fail = NeverFails,
                                .mixed_axes = MixesLast<0>,
                                .takes_any_rank = true,
                                .layout = Layout::kLikeInputs};

constinit const Record kMap = {.since = 1,
                               .summary = "Fused elementwise expression",
                               .tensors = "wr*",
                               .scalars = "",
                               .ints = kAnyCount,
                               .floats = kAnyCount,
                               .has_valid_attributes = IsValidMap,
                               .has_valid_shapes = FitsMap,
                               .has_packable_weights = NoWeights,
                               .cost = MapCost,
                               .can_fail = IsOnIntegers,
                               .mixed_axes = MixesLast<0>,
                               .takes_any_rank = true,
                               .layout = Layout::kLikeInputs};

constinit const Record kIota = {.since = 1,
                                .summary = "0, 1, 2, ...",
                                .tensors = "w",
                                .scalars = "",
                                .ints = 0,
                                .floats = 0,
                                .has_valid_attributes = NoAttributes,
                                .has_valid_shapes = FitsIota,
                                .has_packable_weights = NoWeights,
                                .cost = NoArithmetic,
                                .can_fail = NeverFails,
                                .mixed_axes = MixesLast<kWhole>,
                                .takes_any_rank = false,
                                .layout = Layout::kRowMajor};

constinit const Record kCheckRange = {
    .since = 1,
    .summary = "Fails if an element is out of range",
    .tensors = "r",
    .scalars = "rr",
    .ints = 0,
    .floats = 0,
    .has_valid_attributes = NoAttributes,
    .has_valid_shapes = FitsCheckRange,
    .has_packable_weights = NoWeights,
    .cost = NoArithmetic,
    .can_fail = MayFail,
    .mixed_axes = MixesLast<0>,
    .takes_any_rank = true,
    .layout = Layout::kRowMajor};

}  // namespace rnnvm::schema::records
