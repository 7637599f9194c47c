#include "compiler/import/pytorch/eval/lists.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "compiler/import/pytorch/eval/conversions.h"

namespace rnnvm::compiler::torch {
namespace {

// The item at a constant index, unless StackedItems hide its position.
const Object* FindItem(const Tuple& items, int64_t index) {
  const int64_t count = items.size();
  if (index < -count || index >= count) return nullptr;
  const auto item = items.items->begin() + (index < 0 ? index + count : index);
  const auto is_stacked = [](const Object& other) {
    return other.Is<StackedItems>();
  };
  const bool is_blocked =
      items.has_stacked &&
      (index < 0 ? std::any_of(item, items.items->end(), is_stacked)
                 : std::any_of(items.items->begin(), item + 1, is_stacked));
  return is_blocked ? nullptr : &*item;
}

Object ItemOfStack(Heap& heap, const StackedItems& stack, const Expr& index) {
  const Value stacked = ToSequence(heap, Tuple({stack})).pieces[0].value;
  const ir::ViewSpec spec = heap.b.SelectSpec(stacked.shape(), 0, index);
  if (stack.is_view) return heap.View(stack.tensor, spec);
  const Value value = heap.b.View(stacked, spec);
  if (stack.element != Leaf::kTensor)
    return FromValue(heap, value, stack.element);
  const Tensor item = heap.NewTensor(value, std::nullopt);
  heap.MayAlias(item, {stack});
  return item;
}

// The item at `index`, if the entry that holds it is known at compile time.
std::optional<Object> LocateItem(Heap& heap, const Tuple& items,
                                 const Expr& index) {
  Expr position = index;
  for (const Object& item : *items.items) {
    const auto* stack = item.As<StackedItems>();
    if (stack == nullptr && position == 0) return item;
    const Expr count = stack ? ToSequence(heap, Tuple({item})).Length() : 1;
    if (stack &&
        (items.size() == 1 || (position.bounds().low >= 0 &&
                               heap.b.Decide(Less(position, count)) == true))) {
      return ItemOfStack(heap, *stack, position);
    }
    position = position - count;
  }
  return std::nullopt;
}

}  // namespace

StackedItems AsOneStack(Heap& heap, const Objects& items,
                        const TreeSpec& element) {
  if (items.size() == 1 && items[0].Is<StackedItems>())
    return *items[0].As<StackedItems>();
  const StackedItems stack = {heap.NewTensor(StackItems(heap, items, element)),
                              element.leaf};
  heap.MayAlias(stack, items);
  return stack;
}

Expr LengthOf(Heap& heap, const Object& list) {
  const Tuple items = heap.Items(list);
  return items.has_stacked ? ToSequence(heap, list).Length() : items.size();
}

Object ItemAt(Heap& heap, const Object& list, const Expr& index) {
  const Tuple items = heap.Items(list);
  if (const auto known = index.AsConstant()) {
    if (const Object* item = FindItem(items, *known)) return *item;
  }
  if (!items.has_stacked && (index.IsConstant() || items.size() == 0)) {
    return Fail(heap.b, "index ", index.ToString(), " is outside a list of ",
                items.size());
  }
  if (items.has_stacked) {
    if (std::optional<Object> item = LocateItem(heap, items, index))
      return *item;
  }
  // A loop over weights is better unrolled, so that they can be prepacked.
  const std::optional<TreeSpec> element = ElementSpec(heap, items[0]);
  if (!element || (!items.has_stacked && items[0].Is<Tensor>() &&
                   ToValue(heap, items[0]).is_constant())) {
    return heap.Unknown(
        "the index into this list must be known while compiling. Stack its "
        "elements into one tensor.");
  }
  return ItemOfStack(heap, AsOneStack(heap, *items.items, *element), index);
}

Objects Unpack(Heap& heap, const Object& list, size_t count) {
  if (list.Is<Poison>() && list.As<Poison>()->is_deferred)
    return Objects(count, list);
  heap.b.CheckEqual(LengthOf(heap, list), count,
                    "the number of values to unpack");
  const Tuple given = heap.Items(list);
  const auto is_stacked = [](const Object& item) {
    return item.Is<StackedItems>();
  };
  Objects items;
  if (std::ranges::count_if(*given.items, is_stacked) == 1) {
    // The stacked entry supplies all but the single items.
    for (const Object& item : *given.items) {
      if (!is_stacked(item)) items.push_back(item);
      for (size_t k = 0;
           is_stacked(item) && k + given.size() <= count && heap.b.ok(); ++k)
        items.push_back(ItemOfStack(heap, *item.As<StackedItems>(), k));
    }
  }
  while (items.size() < count && heap.b.ok())
    items.push_back(ItemAt(heap, list, items.size()));
  return heap.b.ok() ? items : Objects();
}

Objects KnownItems(Heap& heap, const Object& list) {
  const int64_t count =
      ToKnownInt(heap, Int{LengthOf(heap, list)}, "the length of a list");
  return heap.Spend(count) ? Unpack(heap, list, count) : Objects();
}

}  // namespace rnnvm::compiler::torch
