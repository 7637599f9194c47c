// Pooling over the spatial axes of x[N, C, spatial...].

#ifndef RNNVM_COMPILER_IMPORT_COMMON_POOLING_H_
#define RNNVM_COMPILER_IMPORT_COMMON_POOLING_H_

#include <cstdint>
#include <vector>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// Every list has one entry for each spatial axis.
struct Pooling {
  std::vector<int64_t> window;
  ir::WindowOptions options;
  // Keeps a last window that runs past the padding.
  bool ceil_mode = false;
};

// Fails unless the lists fit `x` and hold sensible numbers.
bool CheckPooling(Builder& b, Value x, const Pooling& pooling);

Value Pool(Builder& b, pool::Kind kind, Value x, const Pooling& pooling);
Value AveragePool(Builder& b, Value x, const Pooling& pooling,
                  bool count_padding);
// Reduces the last axis to `bins`, which may overlap as in PyTorch.
Value AdaptivePool(Builder& b, reduce::Kind kind, Value x, int64_t bins);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_POOLING_H_
