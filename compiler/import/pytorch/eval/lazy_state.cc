#include "compiler/import/pytorch/eval/lazy_state.h"

namespace rnnvm::compiler::torch {

Expr SizeToken(Heap& heap, const Object& object) {
  Expr token = 1;
  if (const auto* tensor = object.As<Tensor>()) {
    // Large, unrelated weights, so that sizes which change together do not
    // cancel out.
    int64_t weight = 1;
    for (const Expr& size : heap.Read(*tensor).shape()) {
      token = token + size * weight;
      weight = weight * 15485867 % 134217689;
    }
  }
  if (const auto* tuple = object.As<Tuple>()) {
    for (const Object& item : *tuple->items)
      token = token + SizeToken(heap, item);
  }
  return token;
}

Object Resolve(Heap& heap, const Object& object) {
  // It holds its values directly, so no read of a storage would see poison.
  if (const Poison* poison =
          object.Is<Packed>() ? heap.FindPoison(object) : nullptr)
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

}  // namespace rnnvm::compiler::torch
