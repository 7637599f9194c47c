#include "compiler/import/pytorch/eval/object.h"

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <utility>

namespace rnnvm::compiler::torch {
namespace {

// For standard types, and for the kinds that have nothing to compare.
template <typename T>
bool Same(const T& a, const T& b) {
  if constexpr (std::equality_comparable<T>) return a == b;
  return true;
}

bool Same(const Int& a, const Int& b) { return a.value == b.value; }
bool Same(const Bool& a, const Bool& b) { return a.value == b.value; }
bool Same(const Real& a, const Real& b) {
  return std::bit_cast<uint64_t>(a.known) == std::bit_cast<uint64_t>(b.known) &&
         a.computed == b.computed;
}
bool Same(const Value& a, const Value& b) { return a == b; }
bool Same(const Tensor& a, const Tensor& b) {
  return a.storage == b.storage && a.view_ops == b.view_ops && a.kept == b.kept;
}
bool Same(const Tuple& a, const Tuple& b) {
  return a.items == b.items ||
         std::equal(a.items->begin(), a.items->end(), b.items->begin(),
                    b.items->end(), Identical);
}
bool Same(const List& a, const List& b) { return a.items == b.items; }
bool Same(const Dict& a, const Dict& b) { return a.items == b.items; }
bool Same(const StackedItems& a, const StackedItems& b) {
  return Same(a.tensor, b.tensor);
}
bool Same(const Packed& a, const Packed& b) {
  return a.padded == b.padded && a.lengths == b.lengths;
}
bool Same(const Complex& a, const Complex& b) {
  return Same(a.real, b.real) && Same(a.imaginary, b.imaginary);
}
bool Same(const Maybe& a, const Maybe& b) {
  return a.token == b.token && Identical(*a.value, *b.value);
}
bool Same(const Symbol& a, const Symbol& b) {
  return a.name == b.name && a.self == b.self;
}

}  // namespace

Tuple::Tuple() : Tuple(Objects()) {}

Tuple::Tuple(Objects elements)
    : items(std::make_shared<const Objects>(std::move(elements))) {
  for (const Object& item : *items) {
    const Tuple* inner = item.As<Tuple>();
    has_stacked |= item.Is<StackedItems>();
    weight += inner ? inner->weight : 1;
    if (inner) depth = std::max(depth, inner->depth + 1);
  }
}

size_t Tuple::size() const { return items->size(); }

const Object& Tuple::operator[](size_t index) const { return (*items)[index]; }

bool Identical(const Object& a, const Object& b) {
  const auto same_as_b = [&]<typename T>(const T& ours) {
    return b.Is<T>() && Same(ours, *b.As<T>());
  };
  return std::visit(same_as_b, static_cast<const Object::variant&>(a));
}

std::string KindOf(const Object& object) {
  constexpr std::array<const char*, std::variant_size_v<Object::variant>>
      kKinds = {"None",
                "a variable that is not assigned",
                "an uninitialized value",
                "an unsupported value",
                "an int",
                "a bool",
                "a float",
                "a string",
                "a tensor",
                "a tensor",
                "a tuple",
                "a list",
                "a dict",
                "a list of unknown length",
                "a packed sequence",
                "a complex tensor",
                "an optional value",
                "an object",
                "a function"};
  return kKinds[object.index()];
}

}  // namespace rnnvm::compiler::torch
