// Turns the buffers and attributes that a module writes into program state.
//
// Only evaluation reveals which ones it writes. So the model is built with all
// of them constant, then rebuilt with the written ones as state, until stable.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_MODULE_STATE_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_MODULE_STATE_H_

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/import/pytorch/eval/carried_aliases.h"
#include "compiler/import/pytorch/eval/heap.h"
#include "compiler/import/pytorch/eval/pytree.h"
#include "compiler/options.h"

namespace rnnvm::compiler::torch {

class ModuleState {
 public:
  using BuildFunction = std::function<absl::Status(Heap&, ModuleState&)>;

  // `build` must add the inputs, Watch() the same slots in the same order each
  // time, call Begin(), evaluate the model through Call() and add its outputs.
  static absl::Status BuildModel(ir::Graph& graph, const BuildFunction& build);

  // The slot holds what was saved in the file; for a tensor, from `storage`.
  void Watch(Heap& heap, const std::string& name, HeapSlot slot,
             const void* storage = nullptr);
  void Begin(Heap& heap);
  // Call before the model runs, with each of its arguments. What it leaves in
  // their tensors becomes Port::written.
  void WatchArgument(Heap& heap, const Object& argument);
  // If the first call changes the type or rank of an attribute, `forward` is
  // evaluated twice: for that call, and for the later ones.
  Object Call(Heap& heap, const std::function<Object()>& forward);

 private:
  struct Watched {
    std::string name;
    HeapSlot slot;
    Object saved;
    const void* storage = nullptr;
    Values current;   // The state's values, then its token if it starts unset.
    Object declared;  // What `current` stands for.
  };
  struct Argument {
    size_t input;  // Its position in the graph's inputs.
    // The outermost list or tuple that holds it, and the way in from there.
    Object root;
    std::vector<size_t> path;
  };
  enum class Start : uint8_t {
    kSaved,
    kUnset,        // As None or an empty tensor.
    kPlaceholder,  // As a value of another type or rank, such as tensor(0).
  };
  struct Found {
    TreeSpec tree;
    Start start = Start::kSaved;
  };

  Value AddState(Builder& b, const std::string& name, Value initial,
                 const Shape& shape, Start start);
  Object Declare(Heap& heap, Watched& watched, const Found& found,
                 Values initial, CarriedAliases::Members& copies);
  Found Classify(Heap& heap, const Watched& watched) const;
  // Whether this evaluation treated a state as constant, or missed an alias.
  bool FindNewState(Heap& heap);
  void SetNextValues(Heap& heap, const Watched& watched, const Found& found);

  void WatchItem(Heap& heap, const Object& item, Argument place);
  void NoteWrittenArguments(Heap& heap) const;

  std::vector<Watched> watched_;
  std::vector<Argument> arguments_;
  std::map<size_t, Found> found_;      // By position in watched_.
  std::map<size_t, Poison> poisoned_;  // Unreadable after a call; same keys.
  std::set<std::string> names_;
  CarriedAliases aliases_;
  HeapSlot first_local_{};  // Earlier slots are the same in each evaluation.
  Value has_run_;           // The state that Call() branches on.
};

// Adds the tensors and numbers in `result` as output0, output1, ...
void AddOutputs(Heap& heap, const Object& result, const Options& options);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_MODULE_STATE_H_
