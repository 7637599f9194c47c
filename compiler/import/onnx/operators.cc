#include "compiler/import/onnx/operators.h"

#include <vector>

#include "compiler/import/onnx/importer.h"

namespace rnnvm::compiler::onnx {
namespace {

const OperatorSet<Lowering>& AllOperators() {
  static const auto* const all = new OperatorSet<Lowering>{
      {"Recurrent layers", AddRecurrentOperators},
      {"Control flow", AddControlOperators},
      {"Sequences and optional values", AddSequenceOperators},
      {"Products and transforms", AddLinearOperators},
      {"Convolution, pooling and resizing", AddSpatialOperators},
      {"Elementwise", AddElementwiseOperators},
      {"Reductions and normalisations", AddReductionOperators},
      {"Shapes and copies", AddShapeOperators},
      {"Indexing", AddIndexingOperators},
      {"Quantized", AddQuantizedOperators},
      {"Fused", AddFusedOperators},
  };
  return *all;
}

}  // namespace

const OperatorTable& Operators() { return AllOperators().table; }
const std::vector<OperatorFamily>& Families() {
  return AllOperators().families;
}

}  // namespace rnnvm::compiler::onnx
