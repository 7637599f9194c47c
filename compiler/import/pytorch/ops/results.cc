#include "compiler/import/pytorch/ops/results.h"

#include <algorithm>
#include <set>
#include <vector>

#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

using Names = std::set<std::string>;

bool IsReduction(const std::string& name) {
  static const auto* const names =
      new Names{"all",    "amax", "amin", "any", "argmax", "argmin",
                "cumsum", "mean", "prod", "std", "sum",    "var"};
  return names->contains(name);
}

std::vector<StridedShape> TensorOperands(Heap& heap, const Objects& objects) {
  std::vector<StridedShape> operands;
  for (const Object& object : objects) {
    if (const auto* tensor = object.As<Tensor>()) {
      const Tensor current = heap.Current(*tensor);
      operands.push_back({current.strides, current.value.shape()});
    } else if (const auto* complex = object.As<Complex>()) {
      operands.push_back(TensorOperands(heap, {complex->real})[0]);
    } else if (object.Is<List>()) {
      for (const Object& item : *heap.Items(object).items) {
        if (item.Is<Tensor>())
          operands.push_back(TensorOperands(heap, {item})[0]);
        if (item.Is<StackedItems>())
          operands.push_back({item.As<StackedItems>()->tensor.strides,
                              item.As<StackedItems>()->tensor.value.shape()});
      }
    }
  }
  return operands;
}

Strides StridesOfResult(Heap& heap, const std::string& name,
                        const Arguments& arguments, const Shape& shape) {
  static const auto* const always_contiguous = new Names{
      "_log_softmax", "_softmax",    "addmm",    "bmm",       "conv1d",
      "embedding",    "full",        "gru",      "gru_cell",  "layer_norm",
      "linear",       "log_softmax", "lstm",     "lstm_cell", "masked_fill",
      "mm",           "new_empty",   "new_full", "new_ones",  "new_zeros",
      "repeat",       "rnn_relu",    "rnn_tanh", "softmax"};
  static const auto* const unpredictable =
      new Names{"_unsafe_index",
                "einsum",
                "index",
                "nonzero",
                "scaled_dot_product_attention",
                "stft",
                "view_as_real"};
  constexpr int kContiguousFormat = 0;
  constexpr int kPreserveFormat = 1;
  if (always_contiguous->contains(name) || IsReduction(name))
    return Contiguous();
  if (unpredictable->contains(name)) return std::nullopt;
  Objects objects;
  for (const Argument& argument : arguments) {
    objects.push_back(argument.object);
    const auto* format =
        argument.name == "memory_format" ? argument.object.As<Int>() : nullptr;
    if (format != nullptr && format->value != kPreserveFormat)
      return format->value == kContiguousFormat ? Contiguous() : std::nullopt;
  }
  if (name == "to" || name == "type_as") objects.resize(1);
  const std::vector<StridedShape> operands = TensorOperands(heap, objects);
  if (IsElementwise(name)) return ElementwiseStrides(operands, shape);
  return std::ranges::all_of(operands, IsInOrder) ? Contiguous() : std::nullopt;
}

// How many trailing axes of its first argument the operator mixes, if the
// others are batch axes.
std::optional<int> MixedAxes(Heap& heap, const std::string& name,
                             const Arguments& arguments) {
  static const auto* const along_one_axis = new Names{
      "_log_softmax", "_softmax",    "amax", "amin",    "argmax", "argmin",
      "cumsum",       "log_softmax", "mean", "softmax", "sum"};
  Call call(heap, arguments);
  if (name == "linear") return 1;
  if (name == "layer_norm") return call.Sizes(1, "normalized_shape").size();
  if (name == "matmul" && call.Raw(1).Is<Tensor>() &&
      call.Raw(1).As<Tensor>()->value.rank() <= 2)
    return 1;
  if (name == "alias" || name == "contiguous" || name == "detach") return 0;
  if (!along_one_axis->contains(name)) return std::nullopt;
  const std::vector<int64_t> axes = call.Integers(1, "dim");
  if (axes.size() != 1 || axes[0] >= 0) return std::nullopt;
  return -axes[0];
}

// Whether the result is the same however the first argument's axes are grouped.
bool IgnoresRank(const std::string& name, const Arguments& arguments) {
  static const auto* const of_all_elements =
      new Names{"Bool",    "Float", "Int", "all",  "any", "dtype", "device",
                "flatten", "item",  "max", "mean", "min", "numel", "sum"};
  return name == "view" || name == "reshape" ||
         (arguments.size() == 1 && of_all_elements->contains(name));
}

}  // namespace

bool IsElementwise(const std::string& name) {
  static const Names* const names = [] {
    OperatorTable table;
    AddActivationOperators(table);
    AddArithmeticOperators(table);
    auto* all = new Names{"_to_copy",   "clone",     "to",        "type_as",
                          "empty_like", "full_like", "ones_like", "zeros_like"};
    for (const auto& [each, unused] : table) {
      if (!each.ends_with("softmax") && !each.ends_with("glu") &&
          each.find("prelu") == std::string::npos)
        all->insert(each);
    }
    return all;
  }();
  return names->contains(name);
}

Object AdoptResult(Heap& heap, const std::string& name,
                   const Arguments& arguments, const Object& result) {
  if (const auto* value = result.As<Value>())
    return heap.NewTensor(
        *value, StridesOfResult(heap, name, arguments, value->shape()));
  Object adopted = result;
  if (auto* packed = std::get_if<Packed>(&adopted); packed && !packed->storage)
    packed->storage = heap.New(None());
  const auto* tuple = result.As<Tuple>();
  if (tuple == nullptr) return adopted;
  Objects items;
  for (const Object& item : *tuple->items)
    items.push_back(AdoptResult(heap, name, arguments, item));
  return Tuple(std::move(items));
}

Tensor ViewOrCopy(Heap& heap, const Tensor& view,
                  const std::optional<Expr>& is_view, const Strides& strides) {
  const std::optional<bool> known =
      is_view ? heap.b.Decide(*is_view) : std::nullopt;
  if (known == true) return view;
  const Tensor copy =
      heap.NewTensor(heap.Read(view), known ? Contiguous() : strides);
  if (!is_view) heap.MayAlias(copy, {view});
  if (is_view && !known) heap.AliasIf(copy, *is_view, view);
  return copy;
}

KeptAxes TakeKeptAxes(Heap& heap, const std::string& name,
                      Arguments& arguments) {
  const auto has_kept_axes = [&](const Argument& argument) {
    return argument.object.Is<Tensor>() &&
           !heap.Current(*argument.object.As<Tensor>()).kept.empty();
  };
  if (std::ranges::none_of(arguments, has_kept_axes)) return {};
  const bool ignores_rank = IgnoresRank(name, arguments);
  const bool broadcasts =
      IsElementwise(name) && name != "to" && name != "type_as";
  const std::optional<int> mixed =
      IsElementwise(name) ? 0 : MixedAxes(heap, name, arguments);
  if (!mixed && !ignores_rank) return {};
  std::vector<KeptOperand> operands;
  for (Argument& argument :
       std::span(arguments).first(broadcasts ? arguments.size() : 1)) {
    if (!argument.object.Is<Tensor>()) continue;
    Tensor tensor = heap.Current(*argument.object.As<Tensor>());
    operands.push_back({tensor.value.rank(), std::exchange(tensor.kept, {})});
    argument.object = tensor;
  }
  return ignores_rank ? KeptAxes() : PassKeptAxes(heap.b, operands, *mixed);
}

}  // namespace rnnvm::compiler::torch
