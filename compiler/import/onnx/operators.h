// The table of ONNX operators. Each ops_*.cc file adds one family.

#ifndef RNNVM_COMPILER_IMPORT_ONNX_OPERATORS_H_
#define RNNVM_COMPILER_IMPORT_ONNX_OPERATORS_H_

#include <functional>
#include <optional>
#include <string>

#include "compiler/import/common/importer.h"
#include "compiler/import/common/pooling.h"
#include "compiler/import/onnx/node_context.h"

namespace rnnvm::compiler::onnx {

using Lowering = std::function<Items(NodeContext&)>;
// By Node::op.
using OperatorTable = OperatorSet<Lowering>::Table;

const OperatorTable& Operators();

void AddControlOperators(OperatorTable& table);
void AddElementwiseOperators(OperatorTable& table);
void AddFusedOperators(OperatorTable& table);
void AddIndexingOperators(OperatorTable& table);
void AddLinearOperators(OperatorTable& table);
void AddQuantizedOperators(OperatorTable& table);
void AddRecurrentOperators(OperatorTable& table);
void AddReductionOperators(OperatorTable& table);
void AddSequenceOperators(OperatorTable& table);
void AddShapeOperators(OperatorTable& table);
void AddSpatialOperators(OperatorTable& table);

// Reads kernel_shape, strides, dilations, pads, auto_pad and ceil_mode.
Pooling ReadPooling(NodeContext& n, Value x);

// An activation, with the defaults of the parameters that it takes.
struct ActivationDefaults {
  ActivationKind kind;
  std::optional<float> alpha;
  std::optional<float> beta;
};
// By its name in any case. Null if ONNX's recurrent layers do not define it.
const ActivationDefaults* FindActivation(const std::string& name);

Value Gemm(NodeContext& n);
// x * sigmoid(alpha * x), with this default for the attribute.
Value Swish(NodeContext& n, float alpha);
// Conv and ConvTranspose with the node's attributes; `bias` may be null.
Value Convolve(NodeContext& n, Value x, Value weights, Value bias);
Value ConvolveTransposed(NodeContext& n, Value x, Value weights, Value bias);

}  // namespace rnnvm::compiler::onnx

#endif  // RNNVM_COMPILER_IMPORT_ONNX_OPERATORS_H_
