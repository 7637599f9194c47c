// Maps the parameters of a forward method to the program's inputs.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_PARAMETERS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_PARAMETERS_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/import/common/signature.h"
#include "compiler/import/pytorch/eval/pickle.h"
#include "compiler/import/pytorch/torchscript/interpreter.h"

namespace rnnvm::compiler::torch::script {

// Containers are flattened, as in state_0 and seen_speed. A parameter that
// is optional or has a default becomes an input only if a flag describes it.
class ForwardParameters {
 public:
  // `examples` are the inputs that a trace recorded, or null.
  ForwardParameters(Heap& heap, Interpreter& interpreter,
                    const Definition& forward, const Pickled* examples,
                    const std::vector<std::string>& flags);

  const std::vector<DeclaredInput>& inputs() const { return inputs_; }
  // `values` has one entry for each of inputs().
  Arguments MakeArguments(const Values& values) const;

 private:
  // A parameter, or an item nested in one.
  struct Site {
    std::string name;
    const Pickled* example = nullptr;
    bool is_optional = false;
    int depth = 0;
  };
  // Empty if the inputs were left out.
  using Maker = std::function<std::optional<Object>(const Values&)>;

  Maker Declare(Site site, const Expression& type);
  Maker DeclareLeaf(DeclaredInput input, const Pickled* example);
  Maker DeclareItems(Site site, const std::vector<Expression>& types);
  Maker DeclareList(Site site, const Expression& item_type);
  Maker DeclareDict(Site site, const Expression& value_type);
  std::vector<std::string> FindKeys(const Site& site, bool holds_tensors) const;
  Maker DeclareNamedTuple(Site site, const std::string& class_name);

  Heap& heap_;
  Interpreter& interpreter_;
  const Definition& forward_;
  const std::vector<std::string>& flags_;  // Of --input.
  std::vector<DeclaredInput> inputs_;
  std::vector<Maker> makers_;  // For each parameter after self.
};

}  // namespace rnnvm::compiler::torch::script

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_PARAMETERS_H_
