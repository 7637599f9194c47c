// The records of the gathers and scatters.

#include "schema/records/rules.h"

namespace rnnvm::schema::records {
namespace {

// slices[i..., rest...] pairs with data[indices[i..., k], rest...].
bool FitsSlices(const Tensor& slices, const Tensor& data,
                const Tensor& indices) {
  const int outer = indices.rank - 1;
  return IsI64(indices) && slices.dtype == data.dtype && Last(indices) >= 1 &&
         Last(indices) <= data.rank && slices.rank >= outer &&
         Same(ShapeOf(slices).first(outer), ShapeOf(indices).first(outer)) &&
         Same(ShapeOf(slices).subspan(outer),
              ShapeOf(data).subspan(Last(indices)));
}

bool FitsElements(const Tensor& elements, const Tensor& data,
                  const Tensor& indices) {
  return IsI64(indices) && elements.dtype == data.dtype &&
         SameShape(elements, indices) && SameLeading(data, indices, 1);
}

template <auto kFits>
bool FitsGather(const Call& call) {
  return kFits(call.tensors[gather::kOut], call.tensors[gather::kData],
               call.tensors[gather::kIndices]);
}

template <auto kFits>
bool FitsScatter(const Call& call) {
  const Tensor& data = call.tensors[scatter::kData];
  return (call.ints[scatter::kMode] == scatter::kAssign || IsNumeric(data)) &&
         kFits(call.tensors[scatter::kUpdates], data,
               call.tensors[scatter::kIndices]);
}

}  // namespace

constinit const Record kGather = {
    .since = 1,
    .summary = "Reads slices by index",
    .tensors = "wrr",
    .scalars = "",
    .ints = 0,
    .floats = 0,
    .has_valid_attributes = NoAttributes,
    .has_valid_shapes = FitsGather<FitsSlices>,
    .has_packable_weights = NoWeights,
    .cost = NoArithmetic,
    .can_fail = MayFail,
    .mixed_axes = MixesLastOf<gather::kIndices, 1>,
    .takes_any_rank = true,
    .layout = Layout::kRowMajor};

constinit const Record kGatherElements = {
    .since = 1,
    .summary = "Reads elements by index",
    .tensors = "wrr",
    .scalars = "",
    .ints = 0,
    .floats = 0,
    .has_valid_attributes = NoAttributes,
    .has_valid_shapes = FitsGather<FitsElements>,
    .has_packable_weights = NoWeights,
    .cost = NoArithmetic,
    .can_fail = MayFail,
    .mixed_axes = MixesLast<1>,
    .takes_any_rank = true,
    .layout = Layout::kRowMajor};

constinit const Record kScatter = {
    .since = 1,
    .summary = "Updates slices by index",
    .tensors = "urr",
    .scalars = "",
    .ints = 1,
    .floats = 0,
    .has_valid_attributes = FirstIsBelow<scatter::kModeCount>,
    .has_valid_shapes = FitsScatter<FitsSlices>,
    .has_packable_weights = NoWeights,
    .cost = NoArithmetic,
    .can_fail = MayFail,
    .mixed_axes = MixesLast<kWhole>,
    .takes_any_rank = false,
    .layout = Layout::kRowMajor};

constinit const Record kScatterElements = {
    .since = 1,
    .summary = "Updates elements by index",
    .tensors = "urr",
    .scalars = "",
    .ints = 1,
    .floats = 0,
    .has_valid_attributes = FirstIsBelow<scatter::kModeCount>,
    .has_valid_shapes = FitsScatter<FitsElements>,
    .has_packable_weights = NoWeights,
    .cost = NoArithmetic,
    .can_fail = MayFail,
    .mixed_axes = MixesLast<kWhole>,
    .takes_any_rank = false,
    .layout = Layout::kRowMajor};

}  // namespace rnnvm::schema::records
