// NumPy's .npy and .npz files. Arrays of Python objects are refused, not run.

#ifndef RNNVM_TOOLS_CLI_NUMPY_FORMAT_H_
#define RNNVM_TOOLS_CLI_NUMPY_FORMAT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/cli/array.h"
#include "tools/cli/input_files.h"

namespace rnnvm::cli {

// Takes either byte order, and C or Fortran order. Integers of a type that
// rnnvm_dtype lacks become i64.
absl::StatusOr<Array> DecodeNpy(std::string_view bytes);
std::string EncodeNpy(const Array& array);

// The array of a .npy or sound file, or those of a .npz file with their names.
absl::StatusOr<Arrays> DecodeArrays(std::string bytes);
absl::StatusOr<Arrays> ReadArrays(const std::string& path, InputFiles& files);
absl::StatusOr<Arrays> ReadArrays(const std::string& path);

// Keeps the order. Members are named by MemberNames().
absl::StatusOr<std::string> EncodeNpz(const Arrays& arrays);

// The arrays' names, made distinct and unable to spell a path. A name that
// needs no change is never given to another array.
std::vector<std::string> MemberNames(const Arrays& arrays);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_NUMPY_FORMAT_H_
