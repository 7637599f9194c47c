// The sliding windows of convolutions and pools, on tensors with channels last.

#ifndef RNNVM_COMPILER_IMPORT_KERAS_WINDOWS_H_
#define RNNVM_COMPILER_IMPORT_KERAS_WINDOWS_H_

#include <cstdint>
#include <vector>

#include "compiler/import/keras/call.h"

namespace rnnvm::compiler::keras {

// Each list has one entry for each spatial axis.
struct Window {
  enum Padding : uint8_t { kValid, kSame, kCausal };
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Padding padding = kValid;
};

bool HasChannelsFirst(Call& c);
// `size_key` is "kernel_size" or "pool_size".
Window ReadWindow(Call& c, int spatial, const std::string& size_key);
// The next weight, which is [window..., inputs, outputs].
Value ReadKernel(Call& c, const Window& window, const Expr& inputs,
                 const Expr& outputs);
// x[B, spatial..., C] with such a kernel. `bias` may be null.
Value Convolve(Builder& b, Value x, Value kernel, Value bias,
               const Window& window, int64_t groups = 1);

}  // namespace rnnvm::compiler::keras

#endif  // RNNVM_COMPILER_IMPORT_KERAS_WINDOWS_H_
