// The table of ONNX operators. Each ops_*.cc file adds one family.

#ifndef RNNVM_COMPILER_IMPORT_ONNX_OPERATORS_H_
#define RNNVM_COMPILER_IMPORT_ONNX_OPERATORS_H_

#include <functional>
#include <map>
#include <string>

#include "compiler/import/onnx/node_context.h"

namespace rnnvm::compiler::onnx {

using Lowering = std::function<Items(NodeContext&)>;
// By Node::op.
using OperatorTable = std::map<std::string, Lowering>;

const OperatorTable& Operators();

void AddControlOperators(OperatorTable& table);
void AddElementwiseOperators(OperatorTable& table);
void AddIndexingOperators(OperatorTable& table);
void AddLinearOperators(OperatorTable& table);
void AddQuantizedOperators(OperatorTable& table);
void AddRecurrentOperators(OperatorTable& table);
void AddReductionOperators(OperatorTable& table);
void AddSequenceOperators(OperatorTable& table);
void AddShapeOperators(OperatorTable& table);
void AddSpatialOperators(OperatorTable& table);

}  // namespace rnnvm::compiler::onnx

#endif  // RNNVM_COMPILER_IMPORT_ONNX_OPERATORS_H_
