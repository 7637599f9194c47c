// Reads the files of tests/compatibility with nothing but the standard library.

#ifndef RNNVM_TESTS_RUNTIME_FROZEN_FILES_H_
#define RNNVM_TESTS_RUNTIME_FROZEN_FILES_H_

#include <cstddef>
#include <string>
#include <vector>

#include "rnnvm/rnnvm.hpp"

namespace rnnvm::frozen {

// Those that hold this file, such as "format1/lstm".
std::vector<std::string> FoldersWith(const std::string& file);

std::string PathOf(const std::string& folder, const std::string& file);
std::vector<std::byte> Contents(const std::string& path);

struct Array {
  rnnvm_input view;  // Its `data` is not set.
  std::vector<std::byte> bytes;

  rnnvm_input Whole() const;
  // Position `call` of the first axis.
  rnnvm_input OfCall(int64_t call) const;
};

// The arrays of "inputs.npz" or "outputs.npz", in their order.
std::vector<Array> ArraysOf(const std::string& folder, const std::string& file);

}  // namespace rnnvm::frozen

#endif  // RNNVM_TESTS_RUNTIME_FROZEN_FILES_H_
