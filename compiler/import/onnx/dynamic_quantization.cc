// ONNX Runtime's dynamic quantization spells each dense layer as
//   q, scale, zero = DynamicQuantizeLinear(x)
//   y = Cast(MatMulInteger(q, w, zero, w_zero)) * (scale * w_scale)
// and fuses that again when it loads the file. So does this, which leaves the
// rounding of x to the kernel.

#include <map>
#include <string>
#include <utility>

#include "compiler/import/onnx/model.h"

namespace rnnvm::compiler::onnx {
namespace {

class DenseLayerMatcher {
 public:
  explicit DenseLayerMatcher(const Graph& graph) : graph_(graph) {
    for (const Node& node : graph.nodes) {
      if (!node.outputs.empty()) makers_[node.outputs[0]] = &node;
    }
  }

  // The inputs of DynamicQuantizeMatMul, or none.
  std::vector<std::string> Match(const Node& node) const {
    if (node.op != "Mul" || node.inputs.size() != 2) return {};
    const Node* cast = Maker(node.inputs[0], "Cast", 1);
    const Node* scales = Maker(node.inputs[1], "Mul", 2);
    if (cast == nullptr || scales == nullptr || !CastsToFloat(*cast)) return {};
    const Node* product = Maker(cast->inputs[0], "MatMulInteger", 4);
    if (product == nullptr) return {};
    const Node* rounding =
        Maker(product->inputs[0], "DynamicQuantizeLinear", 1);
    const auto scale = graph_.initializers.find(scales->inputs[1]);
    if (rounding == nullptr || scale == graph_.initializers.end() ||
        scale->second.shape.size() > 1 ||
        rounding->outputs != std::vector{product->inputs[0], scales->inputs[0],
                                         product->inputs[2]})
      return {};
    return {rounding->inputs[0], product->inputs[1], scale->first,
            product->inputs[3]};
  }

 private:
  static bool CastsToFloat(const Node& cast) {
    const auto to = cast.attributes.find("to");
    return to != cast.attributes.end() && to->second.ints.size() == 1 &&
           DTypeOf(to->second.ints[0]) == DType::kF32;
  }

  const Node* Maker(const std::string& name, const char* op,
                    size_t inputs) const {
    const auto found = makers_.find(name);
    return found != makers_.end() && found->second->op == op &&
                   found->second->inputs.size() == inputs
               ? found->second
               : nullptr;
  }

  const Graph& graph_;
  std::map<std::string, const Node*> makers_;
};

}  // namespace

void FuseDynamicQuantization(Graph& graph) {
  const DenseLayerMatcher matcher(graph);
  for (Node& node : graph.nodes) {
    std::vector<std::string> inputs = matcher.Match(node);
    if (inputs.empty()) continue;
    node.op = "com.microsoft.DynamicQuantizeMatMul";
    node.inputs = std::move(inputs);
  }
}

}  // namespace rnnvm::compiler::onnx
