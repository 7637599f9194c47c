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
constexpr int kListSlot = 0;
constexpr int kItemsSlot = 1;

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

std::vector<std::optional<Cell>> RolledLoop::Reachable() const {
  std::vector<std::optional<Cell>> cells;
  for (const Cell variable : loop_.variables())
    cells.insert(cells.end(), {variable, heap_.MemoryOf(heap_.Get(variable))});
  return cells;
}

// Carrying a cell that does not change is harmless.
void RolledLoop::TakeHint() {
  if (!b_.IsDeeplyNested()) return heap_.loop_hints.clear();
  const std::shared_ptr<const LoopHint> hint = heap_.loop_hints[source_];
  if (!hint) return;
  const std::vector<std::optional<Cell>> cells = Reachable();
  for (const auto& [position, carried] : hint->carried) {
    const std::optional<Cell> cell =
        position < cells.size() ? cells[position] : std::nullopt;
    if (!cell || carried.mode == Mode::kPoisoned) continue;
    const Object content = heap_.Get(*cell);
    if (carried.mode == Mode::kWhole) {
      const std::optional<Form> form = FormOf(heap_, content);
      if (form) carried_[*cell].form = *form;
    } else if (content.Is<Tuple>()) {
      carried_[*cell] = carried;
    }
  }
}

void RolledLoop::LeaveHint() {
  if (!b_.IsDeeplyNested()) return;
  LoopHint hint;
  const std::vector<std::optional<Cell>> cells = Reachable();
  for (size_t position = 0; position < cells.size(); ++position) {
    const auto found = carried_.find(cells[position].value_or(first_cell_));
    if (found != carried_.end()) hint.carried[position] = found->second;
  }
  heap_.loop_hints[source_] = std::make_shared<const LoopHint>(std::move(hint));
}

bool RolledLoop::GrowLists() {
  bool changed = false;
  for (auto& [cell, carried] : carried_) {
    if (carried.mode != Mode::kAppended) continue;
    carried.mode = Mode::kGrowing;
    changed = true;
  }
  return changed;
}

void RolledLoop::Build() {
  Values start;
  CarriedAliases::Slots slots;
  for (const auto& [cell, carried] : carried_)
    Save(cell, carried, start, slots);
  aliases_.Learn(heap_, slots, first_cell_);
  has_learned_ = false;
  const size_t outdated = heap_.CountOutdated(first_cell_);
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
      !discovered_.empty() || heap_.CountOutdated(first_cell_) > outdated;
  for (auto& [cell, carried] : std::exchange(discovered_, {}))
    carried_[cell] = std::move(carried);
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
  for (const auto& [cell, unused] : changes) before[cell] = heap_.Get(cell);
  heap_.Apply(changes);
  if (!b_.ok()) return {};
  b_.SetSource(source_);
  for (const auto& [cell, content] : before) {
    if (cell < first_cell_ && !content.Is<Undefined>()) Discover(cell, content);
  }
  CarriedAliases::Slots slots;
  for (auto& [cell, carried] : carried_) {
    Save(cell, carried, step.carried, slots);
    carried.appended_per_step = 0;
    if (carried.mode == Mode::kAppended && before.contains(cell))
      Collect(cell, heap_.Items(before[cell]), carried, step.stacked, slots);
  }
  has_learned_ |= aliases_.Learn(heap_, slots, first_cell_);
  return step;
}

void RolledLoop::Save(Cell cell, const Carried& carried, Values& values,
                      CarriedAliases::Slots& slots) {
  const Object content = heap_.Get(cell);
  if (carried.mode == Mode::kGrowing) {
    const Objects items = *heap_.Items(content).items;
    values.push_back(StackItems(heap_, items, carried.form));
    slots[{cell, kListSlot}] = {content};
    slots[{cell, kItemsSlot}] = items;
  } else if (carried.mode == Mode::kWhole) {
    if (!Flatten(heap_, carried.form, content, values))
      return RefuseChange(content);
    CarriedAliases::AddSlots(heap_, cell, carried.form, content, slots);
  }
}

void RolledLoop::Load(std::span<const Value> values,
                      std::map<Cell, Value> appended) {
  CarriedAliases::Slots copies;
  for (const auto& [cell, carried] : carried_) {
    if (carried.mode == Mode::kPoisoned) {
      heap_.Set(cell, carried.poison);
    } else if (carried.mode == Mode::kWhole) {
      heap_.Set(cell, aliases_.Load(heap_, cell, carried.form, values, copies));
    } else if (carried.mode == Mode::kGrowing) {
      const Objects items = {
          Run{heap_.NewTensor(values.front()), carried.form.leaf}};
      values = values.subspan(1);
      // The cell is the list's own, or a variable that is given new lists.
      heap_.Set(cell, heap_.Get(cell).Is<List>() ? Object(heap_.NewList(items))
                                                 : Tuple(items));
      copies[{cell, kListSlot}] = {heap_.Get(cell)};
      copies[{cell, kItemsSlot}] = items;
    } else if (appended.empty() || appended[cell]) {
      Objects items = *heap_.Items(heap_.Get(cell)).items;
      items.push_back(
          Run{heap_.NewTensor(appended.empty() ? Value() : appended[cell]),
              carried.form.leaf});
      copies[{cell, kItemsSlot}] = {items.back()};
      heap_.Set(cell, heap_.NewTuple(std::move(items)));
    }
  }
  aliases_.Link(heap_, copies);
}

void RolledLoop::Discover(Cell cell, const Object& before) {
  const Object after = heap_.Get(cell);
  const auto known = carried_.find(cell);
  if (const auto* poison = after.As<Poison>()) {
    if (known == carried_.end() || known->second.mode != Mode::kPoisoned)
      discovered_[cell] = {.mode = Mode::kPoisoned, .poison = *poison};
    return;
  }
  if (known != carried_.end()) return;
  const bool are_lists = after.index() == before.index() &&
                         (after.Is<Tuple>() || after.Is<List>());
  const Tuple old_items = are_lists ? heap_.Items(before) : Tuple();
  const Tuple new_items = are_lists ? heap_.Items(after) : Tuple();
  Carried carried;
  std::optional<Form> form;
  if (new_items.has_runs || new_items.size() > old_items.size()) {
    const bool only_appends =
        after.Is<Tuple>() && StartsWith(new_items, old_items);
    carried.mode = only_appends ? Mode::kAppended : Mode::kGrowing;
    form = ElementForm(heap_, new_items.items->back());
  } else {
    form = FormOf(heap_, before.Is<Uninitialized>() ? after : before);
  }
  if (!form) return RefuseChange(after);
  carried.form = *std::move(form);
  discovered_[cell] = std::move(carried);
}

void RolledLoop::Collect(Cell list, const Tuple& before, Carried& carried,
                         Values& stacked, CarriedAliases::Slots& slots) {
  const Tuple after = heap_.Items(heap_.Get(list));
  if (!StartsWith(after, before)) return RefuseChange(after);
  // The run of the earlier steps comes last, and a write may have reached it.
  heap_.Read(before.items->back().As<Run>()->stacked);
  carried.appended_per_step = after.size() - before.size();
  slots[{list, kItemsSlot}].assign(after.items->begin() + before.size() - 1,
                                   after.items->end());
  for (size_t index = before.size(); index < after.size(); ++index)
    stacked.push_back(ToValue(heap_, after[index]));
}

void RolledLoop::Finish(const ir::LoopResult& result) {
  std::map<Cell, Value> appended;
  auto stacked = result.stacked.begin();
  for (const auto& [cell, carried] : carried_) {
    if (carried.mode != Mode::kAppended) continue;
    Sequence sequence;
    sequence.AppendSteps(b_,
                         Values(stacked, stacked + carried.appended_per_step));
    stacked += carried.appended_per_step;
    appended[cell] =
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
