// Gives an array the element type that a program takes.

#ifndef RNNVM_TOOLS_CLI_CONVERSION_H_
#define RNNVM_TOOLS_CLI_CONVERSION_H_

#include "absl/status/status.h"
#include "rnnvm/rnnvm.h"
#include "tools/cli/array.h"

namespace rnnvm::cli {

// Converts floats to floats and integers to integers, if every element fits.
// Other pairs are refused: integer samples, for one, would need a scale.
absl::Status Convert(Array& array, rnnvm_dtype dtype);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_CONVERSION_H_
