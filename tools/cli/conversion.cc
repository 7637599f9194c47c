#include "tools/cli/conversion.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#include "compiler/import/common/status_macros.h"
#include "kernels/reference/half.h"

namespace rnnvm::cli {
namespace {

template <typename Element>
void Store(Array& array, int64_t index, Element element) {
  std::memcpy(&array.bytes[index * sizeof element], &element, sizeof element);
}

// Both return whether the value fits.
bool StoreReal(Array& array, int64_t index, double value) {
  const auto single = static_cast<float>(value);
  if (array.dtype == RNNVM_F64) Store(array, index, value);
  if (array.dtype == RNNVM_F32) Store(array, index, single);
  if (array.dtype == RNNVM_F16)
    Store(array, index, kernels::FloatToHalf(single));
  return std::isinf(array.RealAt(index)) == std::isinf(value);
}

bool StoreInteger(Array& array, int64_t index, int64_t value) {
  const size_t width = rnnvm_dtype_size(array.dtype);
  std::memcpy(&array.bytes[index * width], &value, width);
  return array.IntegerAt(index) == value;
}

}  // namespace

absl::Status Convert(Array& array, rnnvm_dtype dtype) {
  if (array.dtype == dtype) return absl::OkStatus();
  Array converted{array.name, dtype, array.shape};
  if (converted.IsFloat() != array.IsFloat() || dtype == RNNVM_BOOL ||
      array.dtype == RNNVM_BOOL) {
    const char* kind = array.IsFloat()             ? "floats"
                       : array.dtype == RNNVM_BOOL ? "bools"
                                                   : "integers";
    return Invalid("input '", array.name, "' must be ", rnnvm_dtype_name(dtype),
                   ", but holds ", kind, ". Convert it with astype().");
  }
  converted.bytes.resize(array.Count() * rnnvm_dtype_size(dtype));
  for (int64_t index = 0; index < array.Count(); ++index) {
    const bool fits =
        array.IsFloat()
            ? StoreReal(converted, index, array.RealAt(index))
            : StoreInteger(converted, index, array.IntegerAt(index));
    if (fits) continue;
    return Invalid("input '", array.name, "' must be ", rnnvm_dtype_name(dtype),
                   ", which cannot hold its ", array.TextAt(index), " at ",
                   array.PositionOf(index), ". Check the data.");
  }
  array = std::move(converted);
  return absl::OkStatus();
}

}  // namespace rnnvm::cli
