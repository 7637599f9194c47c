#include "compiler/import/pytorch/eval/conversions.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/import/pytorch/eval/lazy_state.h"
#include "compiler/import/pytorch/eval/packed.h"

namespace rnnvm::compiler::torch {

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
        "a complex tensor is not supported here. Take it apart with "
        "torch.view_as_real.");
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
    if (stack && stack->element == Leaf::kPairs)
      heap.b.Refuse(
          "a list that a loop fills with complex tensors can only be joined. "
          "Use torch.stack first.");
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
    case Leaf::kPairs:
      return FromPairs(heap, heap.NewTensor(value));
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

Complex FromPairs(Heap& heap, const Tensor& pairs) {
  const Value value = heap.Read(pairs);
  heap.b.CheckEqual(value.dim(-1), 2, "the size of the last axis");
  const auto part = [&](int k) {
    Tensor view = heap.View(pairs, heap.b.SelectSpec(value.shape(), -1, k));
    view.strides = std::nullopt;  // PyTorch counts them in pairs.
    view.is_python_number = pairs.is_python_number;
    return view;
  };
  return {part(0), part(1)};
}

Leaf NumberLeaf(Value value) {
  if (value.is_float()) return Leaf::kReal;
  return value.dtype() == DType::kBool ? Leaf::kBool : Leaf::kInt;
}

Object ToNumber(Heap& heap, Value value) {
  return FromValue(heap, value, NumberLeaf(value));
}

}  // namespace rnnvm::compiler::torch
