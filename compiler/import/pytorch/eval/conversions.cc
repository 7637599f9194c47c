#include "compiler/import/pytorch/eval/conversions.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/import/pytorch/eval/packed.h"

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

Expr SizeToken(Heap& heap, const Object& object) {
  if (const auto* tensor = object.As<Tensor>())
    return Product(heap.Read(*tensor).shape()) + 1;
  Expr token = 1;
  if (const auto* tuple = object.As<Tuple>()) {
    for (const Object& item : *tuple->items)
      token = token + SizeToken(heap, item);
  }
  return token;
}

Object Resolve(Heap& heap, const Object& object) {
  // These hold their values directly, so no read of a storage would see poison.
  if (const Poison* poison = object.Is<Packed>() || object.Is<Complex>()
                                 ? heap.FindPoison(object)
                                 : nullptr)
    heap.Unknown(poison->cause);
  const auto* maybe = object.As<Maybe>();
  if (maybe == nullptr) return object;
  heap.b.Check(Equal(maybe->token, SizeToken(heap, *maybe->value)),
               "a value is used before it is set, or an earlier call left it "
               "at another size. Reset the state before changing sizes.");
  return *maybe->value;
}

bool IsUnset(Heap& heap, const Object& object) {
  return object.Is<None>() ||
         (object.Is<Tensor>() &&
          heap.Current(*object.As<Tensor>()).value.shape() == Shape{0} &&
          heap.b.ok());
}

Value ToValue(Heap& heap, const Object& object) {
  Builder& b = heap.b;
  if (const auto* tensor = object.As<Tensor>()) return heap.Read(*tensor);
  if (const auto* value = object.As<Value>()) return *value;
  if (const auto* number = object.As<Int>()) return b.FromExpr(number->value);
  if (const auto* truth = object.As<Bool>())
    return b.FromExpr(truth->value, DType::kBool);
  if (const auto* real = object.As<Real>())
    return real->computed ? real->computed : b.Scalar(real->known, DType::kF64);
  if (const auto* packed = object.As<Packed>()) return Materialize(b, *packed);
  if (object.Is<Maybe>()) return ToValue(heap, Resolve(heap, object));
  if (object.Is<Complex>())
    return b.Refuse(
        "complex arithmetic is not supported. Take the tensor apart with "
        "torch.view_as_real or abs.");
  return heap.Mismatch(object, "a tensor");
}

Expr ToExpr(Heap& heap, const Object& object) {
  constexpr double kIntegerLimit = 0x1p63;
  if (const auto* number = object.As<Int>()) return number->value;
  if (const auto* truth = object.As<Bool>()) return truth->value;
  if (const auto* real = object.As<Real>();
      real && !real->computed && std::abs(real->known) < kIntegerLimit) {
    return static_cast<int64_t>(real->known);
  }
  return heap.b.ToExpr(heap.b.Cast(ToValue(heap, object), DType::kI64));
}

Expr ToCondition(Heap& heap, const Object& object) {
  if (const auto* truth = object.As<Bool>()) return truth->value;
  if (const auto* number = object.As<Int>()) return NotEqual(number->value, 0);
  return heap.b.ToExpr(heap.b.Cast(ToValue(heap, object), DType::kBool));
}

int64_t ToKnownInt(Heap& heap, const Object& object, const std::string& what) {
  const Expr value = ToExpr(heap, object);
  if (const auto known = value.AsConstant()) return *known;
  heap.Unknown(absl::StrCat(
      what, " is ", value.ToString(),
      ", but must be known while compiling. Fix it with --input or --bind."));
  return 0;
}

double ToKnownReal(Heap& heap, const Object& object, const std::string& what) {
  if (const auto* real = object.As<Real>(); real && !real->computed)
    return real->known;
  if (object.Is<Int>() || object.Is<Bool>())
    return ToKnownInt(heap, object, what);
  const Value value = ToValue(heap, object);
  if (const auto known = value.AsUniform();
      known && Product(value.shape()) == 1)
    return *known;
  heap.Unknown(absl::StrCat(
      what, " must be known while compiling. Fix it with --input or --bind."));
  return 0;
}

Sequence ToSequence(Heap& heap, const Object& list) {
  Sequence sequence;
  const Tuple items = heap.Items(list);
  for (const Object& item : *items.items) {
    const auto* stack = item.As<StackedItems>();
    const Value value = stack ? heap.Read(stack->tensor) : ToValue(heap, item);
    if (stack && !value && heap.b.ok())
      heap.Unknown(
          "a loop reads a list that it appends to. Keep the elements in a "
          "tensor instead.");
    sequence.pieces.push_back({value, stack != nullptr});
  }
  return sequence;
}

std::optional<Leaf> LeafOf(const Object& object) {
  if (object.Is<Tensor>()) return Leaf::kTensor;
  if (object.Is<Int>()) return Leaf::kInt;
  if (object.Is<Bool>()) return Leaf::kBool;
  if (object.Is<Real>()) return Leaf::kReal;
  if (object.Is<Value>()) return Leaf::kStorage;
  return std::nullopt;
}

Object FromValue(Heap& heap, Value value, Leaf leaf) {
  switch (leaf) {
    case Leaf::kTensor:
      return heap.NewTensor(value);
    case Leaf::kStorage:
      return value;
    case Leaf::kInt:
      return Int{ToExpr(heap, value)};
    case Leaf::kBool:
      return Bool{ToCondition(heap, value)};
    case Leaf::kReal:
      break;
  }
  value = heap.b.Reshape(heap.b.Cast(value, DType::kF64), {});
  const std::optional<double> known = value.AsUniform();
  return known ? Real{*known} : Real{.computed = value};
}

Object ToNumber(Heap& heap, Value value) {
  return FromValue(heap, value,
                   value.is_float()                ? Leaf::kReal
                   : value.dtype() == DType::kBool ? Leaf::kBool
                                                   : Leaf::kInt);
}

List ToIntList(Heap& heap, const std::vector<Expr>& values) {
  Objects items;
  for (const Expr& value : values) items.push_back(Int{value});
  return heap.NewList(std::move(items));
}

void AddOutputs(Heap& heap, const Object& result) {
  heap.b.SetSource("the model's result");
  Values outputs;
  CollectOutputs(heap, result, 0, outputs);
  for (size_t index = 0; index < outputs.size(); ++index)
    heap.b.AddOutput(absl::StrCat("output", index), outputs[index]);
}

}  // namespace rnnvm::compiler::torch
