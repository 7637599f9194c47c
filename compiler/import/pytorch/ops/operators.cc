#include "compiler/import/pytorch/ops/operators.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/pytorch/importer.h"
#include "compiler/import/pytorch/ops/complex.h"
#include "compiler/import/pytorch/ops/results.h"
#include "compiler/import/pytorch/ops/unsupported.h"

namespace rnnvm::compiler::torch {
namespace {

enum class Spelling : uint8_t { kPlain, kInPlace, kCopy };

struct Match {
  const Lowering* lowering = nullptr;
  Spelling spelling = Spelling::kPlain;
  std::string name;  // Without the suffix.
};

Match Find(const std::string& name) {
  const auto without = [&](std::string_view suffix) -> const Lowering* {
    if (!name.ends_with(suffix)) return nullptr;
    const auto found =
        Operators().find(name.substr(0, name.size() - suffix.size()));
    return found == Operators().end() ? nullptr : &found->second;
  };
  if (const Lowering* lowering = without(""))
    return {lowering, Spelling::kPlain, name};
  if (const Lowering* lowering = without("_"))
    return {lowering, Spelling::kInPlace, name.substr(0, name.size() - 1)};
  return {without("_copy"), Spelling::kCopy, name};
}

Object WriteBack(Call& call, const Object& result) {
  Heap& heap = call.heap;
  const Tensor self = call.Self();
  const auto* view = result.As<Tensor>();
  if (view == nullptr || view->storage != self.storage)
    return heap.Write(self, ToValue(heap, result));
  // Such as unsqueeze_, which changes the tensor's own shape.
  if (!Identical(result, self)) heap.ChangeShape(self, *view);
  return result;
}

Object Detached(Heap& heap, const Object& result) {
  if (const auto* stack = result.As<StackedItems>())
    return StackedItems{heap.NewTensor(heap.Read(stack->tensor)),
                        stack->element,
                        /*is_view=*/true};
  if (!result.Is<List>()) return heap.NewTensor(ToValue(heap, result));
  Objects items = *heap.Items(result).items;
  for (Object& item : items) item = Detached(heap, item);
  return heap.NewList(std::move(items));
}

// Whether we copy where PyTorch may give a view of the first argument.
bool MayReturnView(const std::string& name) {
  return name == "view_as_real" || name == "einsum";
}

// Python arithmetic on run-time numbers reuses the tensor lowerings. It is
// computed in f64, unless operands and result are integers.
Object ComputeWhileRunning(Heap& heap, const Match& match,
                           Arguments arguments) {
  const std::string& name = match.name;
  const bool are_wrapped =
      arguments[0].object.Is<Tensor>() || arguments.back().object.Is<Tensor>();
  // A trace spells // as div with a rounding mode, and its pow keeps integers.
  bool in_floats = !HasIntegerForm(name) && arguments.size() <= 2 &&
                   !(name == "pow" && are_wrapped);
  for (const Argument& argument : arguments)
    in_floats |= IsPythonNumber(argument.object) &&
                 ToValue(heap, argument.object).is_float();
  for (Argument& argument : arguments) {
    if (in_floats && IsPythonNumber(argument.object))
      argument.object = heap.NewTensor(
          heap.b.Cast(ToValue(heap, argument.object), DType::kF64));
  }
  Call call(heap, std::move(arguments));
  // For floats, TorchScript's // floors the rounded quotient, as folding does.
  const Value value =
      name == "floordiv" && in_floats
          ? heap.b.Map(Function::kFloor,
                       {heap.b.Div(call.Input(), call.TensorAt(1))})
          : ToValue(heap, (*match.lowering)(call));
  if (heap.b.ok()) call.RefuseUnread();
  if (are_wrapped) {
    Tensor wrapped = heap.NewTensor(value);
    wrapped.is_python_number = true;
    return wrapped;
  }
  const bool gives_int = name == "floor" || name == "ceil" || name == "trunc";
  return ToNumber(heap, gives_int ? heap.b.Cast(value, DType::kI64) : value);
}

const OperatorSet<Lowering>& AllOperators() {
  static const auto* const all = new OperatorSet<Lowering>{
      {"Recurrent layers", AddRecurrentOperators},
      {"Products and normalisations", AddLayerOperators},
      {"Attention", AddAttentionOperators},
      {"Convolution, pooling and resizing", AddSpatialOperators},
      {"Fourier transforms and windows", AddSpectralOperators},
      {"Complex tensors", AddComplexOperators},
      {"Activations", AddActivationOperators},
      {"Arithmetic and logic", AddArithmeticOperators},
      {"Reductions", AddReductionOperators},
      {"Views", AddViewOperators},
      {"New tensors", AddCreationOperators},
      {"Joining, repeating and padding", AddCopyOperators},
      {"Indexing", AddIndexingOperators},
      {"Runs and searches", AddSegmentOperators},
      {"Sizes and conversions", AddPropertyOperators},
  };
  return *all;
}

}  // namespace

const OperatorTable& Operators() { return AllOperators().table; }
const std::vector<OperatorFamily>& Families() {
  return AllOperators().families;
}

bool IsOperator(const std::string& name) {
  return Find(name).lowering != nullptr || IsNumberOperator(name);
}

Object CallOperator(Heap& heap, const std::string& name, Arguments arguments) {
  if (!heap.Spend()) return None();
  if (const std::optional<Object> poison = PassOnPoison(heap, name, arguments))
    return *poison;
  if (const std::optional<Object> number = ComputeNumber(heap, name, arguments))
    return *number;
  if (const std::optional<Object> result = CallOnComplex(heap, name, arguments))
    return *result;
  const Match match = Find(name);
  if (match.lowering == nullptr) return Unsupported(heap, name, arguments);
  const auto is_number = [](const Argument& argument) {
    return IsPythonNumber(argument.object) || argument.name == "rounding_mode";
  };
  if (!arguments.empty() && IsNumberOperator(name) &&
      std::ranges::all_of(arguments, is_number))
    return ComputeWhileRunning(heap, match, std::move(arguments));
  KeptAxes kept = TakeKeptAxes(heap, match.name, arguments);
  Call call(heap, arguments);
  Object result = (*match.lowering)(call);
  if (heap.b.ok()) call.RefuseUnread();
  if (!heap.b.ok()) return None();
  if (match.spelling == Spelling::kInPlace) {
    result = WriteBack(call, result);
  } else if (match.spelling == Spelling::kCopy) {
    result = Detached(heap, result);
  } else {
    result = AdoptResult(heap, match.name, arguments, result);
  }
  if (MayReturnView(name)) {
    const Object source = call.Raw(name == "einsum" ? 1 : 0);
    const Objects sources =
        source.Is<List>() ? *heap.Items(source).items : Objects{source};
    if (sources.size() == 1) heap.MayAlias(result, sources);
  }
  if (auto* tensor = std::get_if<Tensor>(&result); tensor && !kept.empty()) {
    // A reduction has removed an axis after the kept ones.
    const Object first = call.Raw(0);
    const int lost =
        first.Is<Tensor>()
            ? std::max(first.As<Tensor>()->value.rank() - tensor->value.rank(),
                       0)
            : 0;
    for (KeptAxis& axis : kept) axis.axes_behind -= lost;
    tensor->kept = std::move(kept);
  }
  return result;
}

}  // namespace rnnvm::compiler::torch
