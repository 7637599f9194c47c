// Turns the buffers and attributes that a module writes into program state.
//
// Which ones it writes shows only by evaluating it. So the model is built with
// all of them constant, and built again with those that changed as state, until
// no other changes.

#ifndef RNNVM_COMPILER_IMPORT_TORCH_MODULE_STATE_H_
#define RNNVM_COMPILER_IMPORT_TORCH_MODULE_STATE_H_

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/import/torch/form.h"

namespace rnnvm::compiler::torch {

class ModuleState {
 public:
  using BuildFunction = std::function<absl::Status(Heap&, ModuleState&)>;

  // `build` must add the inputs, Watch() the same cells in the same order each
  // time, call Begin(), evaluate the model and add its outputs.
  static absl::Status BuildModel(ir::Graph& graph, const BuildFunction& build);

  // The cell holds what was saved in the file; for a tensor, from `storage`.
  void Watch(Heap& heap, const std::string& name, Cell cell,
             const void* storage = nullptr);
  void Begin(Heap& heap);

 private:
  struct Watched {
    std::string name;
    Cell cell;
    Object saved;
    const void* storage = nullptr;
    Values current;  // Of a state; the last is the token, if it starts unset.
  };
  struct Found {
    Form form;
    bool starts_unset = false;
  };

  Object Declare(Heap& heap, Watched& watched, const Found& found,
                 Values initial);
  // Whether there is any state that this evaluation took for constant.
  bool FindNewState(Heap& heap);
  void SetNextValues(Heap& heap, const Watched& watched, const Found& found);

  std::vector<Watched> watched_;
  std::map<size_t, Found> found_;  // By position in watched_.
  std::set<std::string> names_;
};

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_TORCH_MODULE_STATE_H_
