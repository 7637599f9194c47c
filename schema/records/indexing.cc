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

constexpr Record Indexing(const char* summary, const char* tensors,
                          bool (*has_valid_shapes)(const Call&),
                          int (*mixed_axes)(int, int, int)) {
  const bool scatters = tensors[0] == 'u';
  return {/*since=*/1,
          summary,
          tensors,
          /*scalars=*/"",
          /*ints=*/scatters ? 1 : 0,
          /*floats=*/0,
          scatters ? FirstIsBelow<scatter::kModeCount> : NoAttributes,
          has_valid_shapes,
          NoWeights,
          NoArithmetic,
          MayFail,
          mixed_axes,
          /*takes_any_rank=*/!scatters,
          Layout::kRowMajor};
}

}  // namespace

constinit const Record kGather = Indexing("Reads slices by index", "wrr",
                                          FitsGather<FitsSlices>,
                                          MixesLastOf<gather::kIndices, 1>),
                       kGatherElements =
                           Indexing("Reads elements by index", "wrr",
                                    FitsGather<FitsElements>, MixesLast<1>),
                       kScatter =
                           Indexing("Updates slices by index", "urr",
                                    FitsScatter<FitsSlices>, MixesLast<kWhole>),
                       kScatterElements = Indexing(
                           "Updates elements by index", "urr",
                           FitsScatter<FitsElements>, MixesLast<kWhole>);

}  // namespace rnnvm::schema::records
