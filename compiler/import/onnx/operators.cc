#include "compiler/import/onnx/operators.h"

#include <utility>
#include <vector>

namespace rnnvm::compiler::onnx {

std::vector<std::pair<const char*, void (*)(OperatorTable&)>> Families() {
  return {
      {"Recurrent layers", AddRecurrentOperators},
      {"Control flow", AddControlOperators},
      {"Sequences", AddSequenceOperators},
      {"Products and transforms", AddLinearOperators},
      {"Convolution, pooling and resizing", AddSpatialOperators},
      {"Elementwise", AddElementwiseOperators},
      {"Reductions and normalisations", AddReductionOperators},
      {"Shapes and copies", AddShapeOperators},
      {"Indexing", AddIndexingOperators},
      {"Quantized", AddQuantizedOperators},
  };
}

const OperatorTable& Operators() {
  static const OperatorTable* const table = [] {
    auto* all = new OperatorTable;
    for (const auto& [title, add] : Families()) add(*all);
    return all;
  }();
  return *table;
}

}  // namespace rnnvm::compiler::onnx
