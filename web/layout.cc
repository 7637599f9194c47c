// rnnvm.js reads and writes the structs of the API at these offsets.

#include <cstddef>

#include "rnnvm/rnnvm.h"

static_assert(sizeof(rnnvm_error) == 1024 &&
              offsetof(rnnvm_error, message) == 4);
static_assert(sizeof(rnnvm_options) == 40 &&
              offsetof(rnnvm_options, threads) == 12 &&
              offsetof(rnnvm_options, memory_limit) == 16 &&
              offsetof(rnnvm_options, instruction_budget) == 24);
static_assert(sizeof(rnnvm_input) == 80 && offsetof(rnnvm_input, dtype) == 4 &&
              offsetof(rnnvm_input, rank) == 8 &&
              offsetof(rnnvm_input, shape) == 16);
static_assert(sizeof(rnnvm_output) == 88 && offsetof(rnnvm_output, data) == 8 &&
              offsetof(rnnvm_output, rank) == 16 &&
              offsetof(rnnvm_output, shape) == 24);
static_assert(offsetof(rnnvm_tensor_info, dtype) == 4 &&
              offsetof(rnnvm_tensor_info, rank) == 8 &&
              offsetof(rnnvm_tensor_info, shape) == 16 &&
              offsetof(rnnvm_tensor_info, size_names) == 80);
