// Reads the arrays and the text attributes of an HDF5 file that is in memory.

#ifndef RNNVM_COMPILER_IMPORT_KERAS_HDF5_FILE_H_
#define RNNVM_COMPILER_IMPORT_KERAS_HDF5_FILE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace rnnvm::compiler::keras {

struct Hdf5Array {
  std::vector<int64_t> shape;
  std::string floats;  // As f32. Empty if the elements are not numbers.
};

// Paths have no leading slash. The optimizer's state is left out.
struct Hdf5File {
  std::map<std::string, Hdf5Array> arrays;
  // By "GROUP@NAME".
  std::map<std::string, std::vector<std::string>> attributes;
};

// libhdf5 crashes or spins on some damaged files, so it runs in a child process
// with limited time and memory. Whatever would reach outside `bytes` is
// refused.
absl::StatusOr<Hdf5File> ReadHdf5(const std::string& bytes);

}  // namespace rnnvm::compiler::keras

#endif  // RNNVM_COMPILER_IMPORT_KERAS_HDF5_FILE_H_
