#include "compiler/import/torch/lists.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "compiler/import/torch/conversions.h"
#include "compiler/import/torch/form.h"

namespace rnnvm::compiler::torch {
namespace {

// The item at a known index, unless a run lies on the way to it.
const Object* FindItem(const Tuple& items, int64_t index) {
  const int64_t count = items.size();
  if (index < -count || index >= count) return nullptr;
  const auto item = items.items->begin() + (index < 0 ? index + count : index);
  const auto is_run = [](const Object& other) { return other.Is<Run>(); };
  const bool is_blocked =
      items.has_runs &&
      (index < 0 ? std::any_of(item, items.items->end(), is_run)
                 : std::any_of(items.items->begin(), item + 1, is_run));
  return is_blocked ? nullptr : &*item;
}

}  // namespace

Expr LengthOf(Heap& heap, const Object& list) {
  const Tuple items = heap.Items(list);
  return items.has_runs ? ToSequence(heap, list).Length() : items.size();
}

Object ItemAt(Heap& heap, const Object& list, const Expr& index) {
  const Tuple items = heap.Items(list);
  if (const auto known = index.AsConstant()) {
    if (const Object* item = FindItem(items, *known)) return *item;
  }
  if (!items.has_runs && (index.IsConstant() || items.size() == 0)) {
    return heap.b.Fail(absl::StrCat("index ", index.ToString(),
                                    " is outside a list of ", items.size()));
  }
  // Weights are better unrolled, since they can then be packed.
  const std::optional<Form> element = ElementForm(heap, items[0]);
  if (!element || (!items.has_runs && items[0].Is<Tensor>() &&
                   ToValue(heap, items[0]).is_constant())) {
    return heap.Unknown(
        "the index into this list must be known while compiling. Stack its "
        "elements into one tensor.");
  }
  return heap.Unwritable(
      FromValue(heap, ToSequence(heap, list).At(heap.b, index), element->leaf));
}

Objects Unpack(Heap& heap, const Object& list, size_t count) {
  heap.b.CheckEqual(LengthOf(heap, list), count,
                    "the number of values to unpack");
  Objects items;
  for (size_t index = 0; index < count && heap.b.ok(); ++index)
    items.push_back(ItemAt(heap, list, index));
  return heap.b.ok() ? items : Objects();
}

Objects KnownItems(Heap& heap, const Object& list) {
  const int64_t count =
      ToKnownInt(heap, Int{LengthOf(heap, list)}, "the length of a list");
  return heap.Spend(count) ? Unpack(heap, list, count) : Objects();
}

}  // namespace rnnvm::compiler::torch
