// Flattens the result of a model's forward into the program's outputs.

#include "compiler/import/pytorch/eval/module_state.h"

#include <cstddef>

#include "absl/strings/str_cat.h"
#include "compiler/import/pytorch/eval/conversions.h"
#include "compiler/import/pytorch/eval/lazy_state.h"

namespace rnnvm::compiler::torch {
namespace {

void CollectOutputs(Heap& heap, const Object& given, int depth,
                    Values& outputs) {
  if (depth > kMaxNesting) heap.b.Refuse("the result contains itself");
  if (!heap.Spend() || given.Is<None>()) return;
  const Object object = Resolve(heap, given);
  if (const auto* tensor = object.As<Tensor>()) {
    Tensor shown = heap.Current(*tensor);
    shown.kept.clear();
    return outputs.push_back(heap.Read(shown));
  }
  if (!object.Is<Tuple>() && !object.Is<List>() && !object.Is<Dict>())
    return outputs.push_back(ToValue(heap, object));
  const Tuple items = heap.Items(object);
  if (items.has_stacked) {
    return outputs.push_back(ToSequence(heap, object).Stack(heap.b, 0));
  }
  const size_t stride = object.Is<Dict>() ? 2 : 1;
  for (size_t index = stride - 1; index < items.size(); index += stride)
    CollectOutputs(heap, items[index], depth + 1, outputs);
}

}  // namespace

void AddOutputs(Heap& heap, const Object& result) {
  heap.b.SetSource("the model's result");
  Values outputs;
  CollectOutputs(heap, result, 0, outputs);
  for (size_t index = 0; index < outputs.size(); ++index)
    heap.b.AddOutput(absl::StrCat("output", index), outputs[index]);
}

}  // namespace rnnvm::compiler::torch
