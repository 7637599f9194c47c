#include "tools/cli/conversion.h"

#include <cmath>
#include <cstdint>
#include <utility>

#include "compiler/import/common/status_macros.h"

namespace rnnvm::cli {
namespace {

// Returns whether the element fits the type of `to`.
bool CopyElement(const Array& from, Array& to, int64_t index) {
  if (!from.IsFloat()) {
    to.SetInteger(index, from.IntegerAt(index));
    return to.IntegerAt(index) == from.IntegerAt(index);
  }
  to.SetReal(index, from.RealAt(index));
  return std::isinf(to.RealAt(index)) == std::isinf(from.RealAt(index));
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
  converted.bytes.resize(converted.WantedBytes());
  for (int64_t index = 0; index < array.Count(); ++index) {
    if (CopyElement(array, converted, index)) continue;
    return Invalid("input '", array.name, "' must be ", rnnvm_dtype_name(dtype),
                   ", which cannot hold its ", array.TextAt(index), " at ",
                   array.PositionOf(index), ". Check the data.");
  }
  array = std::move(converted);
  return absl::OkStatus();
}

}  // namespace rnnvm::cli
