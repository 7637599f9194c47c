#include "compiler/import/pytorch/eval/lists.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "compiler/import/pytorch/eval/conversions.h"
#include "compiler/import/pytorch/eval/pytree.h"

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

Object ItemOfRun(Heap& heap, const Run& run, const Expr& index) {
  const Value stacked = ToSequence(heap, Tuple({run})).pieces[0].value;
  const ir::ViewSpec spec = heap.b.SelectSpec(stacked.shape(), 0, index);
  if (run.is_view) return heap.View(run.stacked, spec);
  const Value value = heap.b.View(stacked, spec);
  if (run.element != Leaf::kTensor) return FromValue(heap, value, run.element);
  const Tensor item = heap.NewTensor(value, std::nullopt);
  heap.MayAlias(item, {run});
  return item;
}

// The item, if it is clear which of the list's runs and single items has it.
std::optional<Object> LocateItem(Heap& heap, const Tuple& items,
                                 const Expr& index) {
  Expr position = index;
  for (const Object& item : *items.items) {
    const auto* run = item.As<Run>();
    if (run == nullptr && position == 0) return item;
    const Expr count = run ? ToSequence(heap, Tuple({item})).Length() : 1;
    if (run &&
        (items.size() == 1 || (position.bounds().low >= 0 &&
                               heap.b.Decide(Less(position, count)) == true))) {
      return ItemOfRun(heap, *run, position);
    }
    position = position - count;
  }
  return std::nullopt;
}

}  // namespace

Run StackedRun(Heap& heap, const Objects& items, const Form& element) {
  if (items.size() == 1 && items[0].Is<Run>()) return *items[0].As<Run>();
  const Run run = {heap.NewTensor(StackItems(heap, items, element)),
                   element.leaf};
  heap.MayAlias(run, items);
  return run;
}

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
  if (items.has_runs) {
    if (std::optional<Object> item = LocateItem(heap, items, index))
      return *item;
  }
  // Weights are better unrolled, since they can then be packed.
  const std::optional<Form> element = ElementForm(heap, items[0]);
  if (!element || (!items.has_runs && items[0].Is<Tensor>() &&
                   ToValue(heap, items[0]).is_constant())) {
    return heap.Unknown(
        "the index into this list must be known while compiling. Stack its "
        "elements into one tensor.");
  }
  return ItemOfRun(heap, StackedRun(heap, *items.items, *element), index);
}

Objects Unpack(Heap& heap, const Object& list, size_t count) {
  heap.b.CheckEqual(LengthOf(heap, list), count,
                    "the number of values to unpack");
  const Tuple given = heap.Items(list);
  const auto is_run = [](const Object& item) { return item.Is<Run>(); };
  Objects items;
  if (std::ranges::count_if(*given.items, is_run) == 1) {
    // The run has what the other items leave.
    for (const Object& item : *given.items) {
      if (!is_run(item)) items.push_back(item);
      for (size_t k = 0;
           is_run(item) && k + given.size() <= count && heap.b.ok(); ++k)
        items.push_back(ItemOfRun(heap, *item.As<Run>(), k));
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
