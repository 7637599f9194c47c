// Makes objects from the pickled module tree of a TorchScript archive.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_LOADER_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_LOADER_H_

#include <map>
#include <string>

#include "compiler/import/pytorch/eval/module_state.h"
#include "compiler/import/pytorch/eval/pickle.h"
#include "compiler/import/pytorch/torchscript/interpreter.h"

namespace rnnvm::compiler::torch::script {

// Has `state` watch every slot that it makes. Modules come out in eval mode,
// and quantized weights as floats.
class Loader {
 public:
  Loader(Heap& heap, Interpreter& interpreter, ModuleState& state)
      : heap_(heap), b_(heap.b), interpreter_(interpreter), state_(state) {}

  // `path` names the object in messages and in the program's state.
  Object Load(const Pickled& pickled, const std::string& path);

 private:
  Object Convert(const Pickled& pickled, const std::string& path);
  Object LoadItems(const Pickled& pickled, const std::string& path);
  Object LoadStoredTensor(const Pickled& pickled, const std::string& path);
  Object LoadSparseTensor(const Pickled& pickled, const std::string& path);
  Object LoadInstance(const Pickled& pickled, const std::string& path);
  Object LoadPackedWeights(const Pickled& pickled, const std::string& path);
  HeapSlot Watched(const std::string& path, Object content);

  Heap& heap_;
  Builder& b_;
  Interpreter& interpreter_;
  ModuleState& state_;
  std::map<const Pickled*, Object> loaded_;
  int depth_ = 0;
};

}  // namespace rnnvm::compiler::torch::script

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_LOADER_H_
