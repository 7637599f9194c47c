#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {

const OperatorTable& Operators() {
  static const OperatorTable* const table = [] {
    auto* all = new OperatorTable;
    for (const auto add :
         {AddControlOperators, AddElementwiseOperators, AddIndexingOperators,
          AddLinearOperators, AddQuantizedOperators, AddRecurrentOperators,
          AddReductionOperators, AddShapeOperators, AddSpatialOperators}) {
      add(*all);
    }
    return all;
  }();
  return *table;
}

}  // namespace rnnvm::compiler::onnx
