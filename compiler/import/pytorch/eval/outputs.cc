// Flattens the result of a model's forward into the program's outputs.

#include "compiler/import/pytorch/eval/module_state.h"

#include <cstddef>

#include "absl/strings/str_cat.h"
#include "compiler/import/pytorch/eval/conversions.h"
#include "compiler/import/pytorch/eval/lazy_state.h"
#include "compiler/ports.h"

namespace rnnvm::compiler::torch {
namespace {

void CollectOutputs(Heap& heap, const Object& given, int depth,
                    Objects& outputs) {
  if (depth > kMaxNesting) heap.b.Refuse("the result contains itself");
  if (!heap.Spend() || given.Is<None>()) return;
  const Object object = Resolve(heap, given);
  if (const auto* tensor = object.As<Tensor>()) {
    Tensor shown = heap.Current(*tensor);
    shown.kept.clear();
    return outputs.push_back(shown);
  }
  if (!object.Is<Tuple>() && !object.Is<List>() && !object.Is<Dict>())
    return outputs.push_back(object);
  const Tuple items = heap.Items(object);
  if (items.has_stacked) return outputs.push_back(items);
  const size_t stride = object.Is<Dict>() ? 2 : 1;
  for (size_t index = stride - 1; index < items.size(); index += stride)
    CollectOutputs(heap, items[index], depth + 1, outputs);
}

}  // namespace

void AddOutputs(Heap& heap, const Object& result, const Options& options) {
  heap.b.SetSource("the model's result");
  Objects outputs;
  CollectOutputs(heap, result, 0, outputs);
  std::vector<std::string> names;
  while (names.size() < outputs.size())
    names.push_back(absl::StrCat("output", names.size()));
  const std::vector<bool> needed =
      *NeededOutputs(names, options);  // No name is a number.
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Object output = needed[index] ? outputs[index] : Int{0};
    heap.b.AddOutput(names[index],
                     output.Is<Tuple>()
                         ? ToSequence(heap, output).Stack(heap.b, 0)
                         : ToValue(heap, output));
  }
}

}  // namespace rnnvm::compiler::torch
