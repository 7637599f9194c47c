// Reads the window attributes that convolutions and pooling share.

#ifndef RNNVM_COMPILER_IMPORT_ONNX_WINDOWS_H_
#define RNNVM_COMPILER_IMPORT_ONNX_WINDOWS_H_

#include "compiler/import/common/pooling.h"
#include "compiler/import/onnx/node_context.h"

namespace rnnvm::compiler::onnx {

// Reads kernel_shape, strides, dilations, pads, auto_pad and ceil_mode.
Pooling ReadPooling(NodeContext& n, Value x);

// Conv and ConvTranspose with the node's attributes; `bias` may be null.
Value Convolve(NodeContext& n, Value x, Value weights, Value bias);
Value ConvolveTransposed(NodeContext& n, Value x, Value weights, Value bias);

}  // namespace rnnvm::compiler::onnx

#endif  // RNNVM_COMPILER_IMPORT_ONNX_WINDOWS_H_
