#include "compiler/import/pytorch/eval/rolled_loop.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/pytorch/eval/conversions.h"

namespace rnnvm::compiler::torch {
namespace {

using Mode = Carried::Mode;

// The positions in CarriedAliases of a list that grows, and of its items.
constexpr int kListKey = 0;
constexpr int kItemsKey = 1;

bool StartsWith(const Tuple& list, const Tuple& prefix) {
  return list.size() >= prefix.size() &&
         std::equal(prefix.items->begin(), prefix.items->end(),
                    list.items->begin(), Identical);
}

}  // namespace

bool RolledLoop::TryEmit() {
  TakeHint();
  while (b_.ok()) {
    Changes changes;
    const std::optional<ir::Arm> arm =
        heap_.Trial([&] { changes = heap_.Isolate([&] { Build(); }); });
    if (has_learned_ || (!arm && GrowLists())) continue;
    if (!arm) break;
    LeaveHint();
    b_.Inline(*arm);
    heap_.Apply(changes);
    return true;
  }
  return false;
}

void RolledLoop::Refuse() {
  Build();
  if (has_learned_) {
    heap_.Unknown(
        "the loop is too irregular to compile. Give it a fixed length with "
        "--input.");
  }
}

std::vector<std::optional<HeapSlot>> RolledLoop::Reachable() const {
  std::vector<std::optional<HeapSlot>> slots;
  for (const HeapSlot variable : loop_.variables())
    slots.insert(slots.end(), {variable, heap_.MemoryOf(heap_.Get(variable))});
  return slots;
}

// Carrying a slot that does not change is harmless.
void RolledLoop::TakeHint() {
  if (!b_.IsDeeplyNested()) return heap_.loop_hints.clear();
  const std::shared_ptr<const LoopHint> hint = heap_.loop_hints[source_];
  if (!hint) return;
  const std::vector<std::optional<HeapSlot>> slots = Reachable();
  for (const auto& [position, carried] : hint->carried) {
    const std::optional<HeapSlot> slot =
        position < slots.size() ? slots[position] : std::nullopt;
    if (!slot || carried.mode == Mode::kPoisoned) continue;
    const Object content = heap_.Get(*slot);
    if (carried.mode == Mode::kWhole) {
      const std::optional<TreeSpec> tree = TreeSpecOf(heap_, content);
      if (tree) carried_[*slot].tree = *tree;
    } else if (content.Is<Tuple>()) {
      carried_[*slot] = carried;
    }
  }
}

void RolledLoop::LeaveHint() {
  if (!b_.IsDeeplyNested()) return;
  LoopHint hint;
  const std::vector<std::optional<HeapSlot>> slots = Reachable();
  for (size_t position = 0; position < slots.size(); ++position) {
    const auto found = carried_.find(slots[position].value_or(first_slot_));
    if (found != carried_.end()) hint.carried[position] = found->second;
  }
  heap_.loop_hints[source_] = std::make_shared<const LoopHint>(std::move(hint));
}

bool RolledLoop::GrowLists() {
  bool changed = false;
  for (auto& [slot, carried] : carried_) {
    if (carried.mode != Mode::kAppended) continue;
    carried.mode = Mode::kGrowing;
    changed = true;
  }
  return changed;
}

void RolledLoop::Build() {
  Values start;
  CarriedAliases::Members members;
  for (const auto& [slot, carried] : carried_)
    Save(slot, carried, start, members);
  aliases_.Learn(heap_, members, first_slot_);
  has_learned_ = false;
  const size_t outdated = heap_.CountOutdated(first_slot_);
  const std::optional<Expr> count =
      loop_.count ? std::optional(*loop_.count - first_step_) : std::nullopt;
  const ir::LoopResult result =
      b_.Loop(count, loop_.condition(), start,
              [&](const Expr& number, const Values& values) {
                ir::LoopStep step;
                if (b_.ok())
                  heap_.Isolate([&] { step = Step(number, values); });
                return step;
              });
  has_learned_ |=
      !discovered_.empty() || heap_.CountOutdated(first_slot_) > outdated;
  for (auto& [slot, carried] : std::exchange(discovered_, {}))
    carried_[slot] = std::move(carried);
  if (b_.ok() && !has_learned_) Finish(result);
}

ir::LoopStep RolledLoop::Step(const Expr& number, const Values& values) {
  Load(values, {});
  ir::LoopStep step;
  const Changes changes = heap_.Isolate([&] {
    loop_.body(number + first_step_);
    step.proceed = loop_.condition();
  });
  Changes before;
  for (const auto& [slot, unused] : changes) before[slot] = heap_.Get(slot);
  heap_.Apply(changes);
  if (!b_.ok()) return {};
  b_.SetSource(source_);
  for (const auto& [slot, content] : before) {
    if (slot < first_slot_ && !content.Is<Undefined>()) Discover(slot, content);
  }
  CarriedAliases::Members members;
  for (auto& [slot, carried] : carried_) {
    Save(slot, carried, step.carried, members);
    carried.appended_per_step = 0;
    if (carried.mode == Mode::kAppended && before.contains(slot))
      Collect(slot, heap_.Items(before[slot]), carried, step.stacked, members);
  }
  has_learned_ |= aliases_.Learn(heap_, members, first_slot_);
  return step;
}

void RolledLoop::Save(HeapSlot slot, const Carried& carried, Values& values,
                      CarriedAliases::Members& members) {
  const Object content = heap_.Get(slot);
  if (carried.mode == Mode::kGrowing) {
    const Objects items = *heap_.Items(content).items;
    values.push_back(StackItems(heap_, items, carried.tree));
    members[{slot, kListKey}] = {content};
    members[{slot, kItemsKey}] = items;
  } else if (carried.mode == Mode::kWhole) {
    if (!Flatten(heap_, carried.tree, content, values))
      return RefuseChange(content);
    CarriedAliases::AddMembers(heap_, slot, carried.tree, content, members);
  }
}

void RolledLoop::Load(std::span<const Value> values,
                      std::map<HeapSlot, Value> appended) {
  CarriedAliases::Members copies;
  for (const auto& [slot, carried] : carried_) {
    if (carried.mode == Mode::kPoisoned) {
      heap_.Set(slot, carried.poison);
    } else if (carried.mode == Mode::kWhole) {
      heap_.Set(slot, aliases_.Load(heap_, slot, carried.tree, values, copies));
    } else if (carried.mode == Mode::kGrowing) {
      const Objects items = {
          StackedItems{heap_.NewTensor(values.front()), carried.tree.leaf}};
      values = values.subspan(1);
      // The slot is the list's own, or a variable that is assigned new lists.
      heap_.Set(slot, heap_.Get(slot).Is<List>() ? Object(heap_.NewList(items))
                                                 : Tuple(items));
      copies[{slot, kListKey}] = {heap_.Get(slot)};
      copies[{slot, kItemsKey}] = items;
    } else if (appended.empty() || appended[slot]) {
      Objects items = *heap_.Items(heap_.Get(slot)).items;
      items.push_back(StackedItems{
          heap_.NewTensor(appended.empty() ? Value() : appended[slot]),
          carried.tree.leaf});
      copies[{slot, kItemsKey}] = {items.back()};
      heap_.Set(slot, heap_.NewTuple(std::move(items)));
    }
  }
  aliases_.Link(heap_, copies);
}

void RolledLoop::Discover(HeapSlot slot, const Object& before) {
  const Object after = heap_.Get(slot);
  const auto known = carried_.find(slot);
  if (const auto* poison = after.As<Poison>()) {
    if (known == carried_.end() || known->second.mode != Mode::kPoisoned)
      discovered_[slot] = {.mode = Mode::kPoisoned, .poison = *poison};
    return;
  }
  if (known != carried_.end()) return;
  const bool are_lists = after.index() == before.index() &&
                         (after.Is<Tuple>() || after.Is<List>());
  const Tuple old_items = are_lists ? heap_.Items(before) : Tuple();
  const Tuple new_items = are_lists ? heap_.Items(after) : Tuple();
  Carried carried;
  std::optional<TreeSpec> tree;
  if (new_items.has_stacked || new_items.size() > old_items.size()) {
    const bool only_appends =
        after.Is<Tuple>() && StartsWith(new_items, old_items);
    carried.mode = only_appends ? Mode::kAppended : Mode::kGrowing;
    tree = ElementSpec(heap_, new_items.items->back());
  } else {
    // A None that every step replaces is left to a peeled first step, which is
    // faster.
    const bool gains_value =
        before.Is<Uninitialized>() || (before.Is<None>() && after.Is<Maybe>());
    tree = TreeSpecOf(heap_, gains_value ? after : before);
    if (tree && (after.Is<Maybe>() || after.Is<None>()))
      tree->is_optional = true;
  }
  if (!tree) return RefuseChange(after);
  carried.tree = *std::move(tree);
  discovered_[slot] = std::move(carried);
}

void RolledLoop::Collect(HeapSlot list, const Tuple& before, Carried& carried,
                         Values& stacked, CarriedAliases::Members& members) {
  const Tuple after = heap_.Items(heap_.Get(list));
  if (!StartsWith(after, before)) return RefuseChange(after);
  // The last entry stacks the earlier steps' items. Fail if it is poisoned.
  heap_.Read(before.items->back().As<StackedItems>()->tensor);
  carried.appended_per_step = after.size() - before.size();
  members[{list, kItemsKey}].assign(after.items->begin() + before.size() - 1,
                                    after.items->end());
  for (size_t index = before.size(); index < after.size(); ++index) {
    if (after[index].Is<Complex>() != (carried.tree.leaf == Leaf::kPairs))
      return RefuseChange(after);
    stacked.push_back(ElementValue(heap_, after[index]));
  }
}

void RolledLoop::Finish(const ir::LoopResult& result) {
  std::map<HeapSlot, Value> appended;
  auto stacked = result.stacked.begin();
  for (const auto& [slot, carried] : carried_) {
    if (carried.mode != Mode::kAppended) continue;
    Sequence sequence;
    sequence.AppendSteps(b_,
                         Values(stacked, stacked + carried.appended_per_step));
    stacked += carried.appended_per_step;
    appended[slot] =
        sequence.pieces.empty() ? Value() : sequence.pieces[0].value;
  }
  Load(result.carried, std::move(appended));
}

void RolledLoop::RefuseChange(const Object& content) {
  if (const auto* poison = content.As<Poison>()) heap_.Unknown(poison->cause);
  if (!b_.ok()) return;
  heap_.Unknown(absl::StrCat(
      "a loop of unknown length changes the type, rank or structure of ",
      KindOf(content),
      ". Keep those the same in every step, or fix the length with --input."));
}

}  // namespace rnnvm::compiler::torch
