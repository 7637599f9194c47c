#include "compiler/import/torch/loops.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/torch/conversions.h"
#include "compiler/import/torch/form.h"

namespace rnnvm::compiler::torch {
namespace {

// Up to this many steps, a loop is more likely over layers than over time.
constexpr int64_t kAlwaysUnrolledSteps = 4;
constexpr int64_t kMaxPeeledSteps = 1;

// How the loop hands on a cell that its body changes.
struct Carried {
  enum class Mode : uint8_t {
    kWhole,
    kAppended,  // A list that the body only appends to: the IR stacks those.
    kGrowing,   // A list that it also reads, as one tensor that grows.
  };
  Mode mode = Mode::kWhole;
  Form form;  // Of the content, or of an element of the list.
  size_t appended_per_step = 0;
};

bool StartsWith(const Tuple& list, const Tuple& prefix) {
  return list.size() >= prefix.size() &&
         std::equal(prefix.items->begin(), prefix.items->end(),
                    list.items->begin(), Identical);
}

// The loop's steps from `first_step` on, as one IR loop.
class RolledLoop {
 public:
  RolledLoop(Heap& heap, const PythonLoop& loop, int64_t first_step)
      : heap_(heap), b_(heap.b), loop_(loop), first_step_(first_step) {}

  // Finds what the body changes. False if it does not fit an IR loop.
  bool Plan() {
    while (b_.ok()) {
      const size_t known = carried_.size();
      const bool fits = heap_.Trial([&] { heap_.Isolate([&] { Build(); }); });
      if (carried_.size() > known) continue;
      if (fits || !GrowLists()) return fits;
    }
    return false;
  }

  // For after Plan(), so that it reports why a loop does not fit.
  void Emit() {
    const size_t known = carried_.size();
    Build();
    if (carried_.size() > known)
      heap_.Unknown(
          "the loop is too irregular to compile. Give it a fixed length with "
          "--input.");
  }

 private:
  bool GrowLists() {
    bool changed = false;
    for (auto& [cell, carried] : carried_) {
      if (carried.mode != Carried::Mode::kAppended) continue;
      carried.mode = Carried::Mode::kGrowing;
      changed = true;
    }
    return changed;
  }

  void Build() {
    const std::string source = b_.source();
    Values start;
    for (const auto& [cell, carried] : carried_) Save(cell, carried, start);
    const std::optional<Expr> count =
        loop_.count ? std::optional(*loop_.count - first_step_) : std::nullopt;
    const ir::LoopResult result =
        b_.Loop(count, loop_.condition(), start,
                [&](const Expr& number, const Values& values) {
                  ir::LoopStep step;
                  if (b_.ok())
                    heap_.Isolate([&] { step = Step(number, values, source); });
                  return step;
                });
    const bool complete = discovered_.empty();
    carried_.merge(discovered_);
    if (b_.ok() && complete) Finish(result);
  }

  void Save(Cell cell, const Carried& carried, Values& values) {
    const Object content = heap_.Get(cell);
    if (carried.mode == Carried::Mode::kGrowing)
      values.push_back(
          StackItems(heap_, *heap_.Items(content).items, carried.form));
    if (carried.mode == Carried::Mode::kWhole &&
        !Flatten(heap_, carried.form, content, values))
      RefuseChange(content);
  }

  void Load(std::span<const Value> values) {
    for (const auto& [cell, carried] : carried_) {
      if (carried.mode == Carried::Mode::kWhole)
        heap_.Set(cell, Unflatten(heap_, carried.form, values));
      if (carried.mode != Carried::Mode::kGrowing) continue;
      const Objects items = {Run{values.front(), carried.form.leaf}};
      // The cell is the list's own, or a variable that is given new lists.
      heap_.Set(cell, heap_.Get(cell).Is<List>() ? Object(heap_.NewList(items))
                                                 : Tuple(items));
      values = values.subspan(1);
    }
  }

  void Append(Cell list, const Run& run) {
    Objects items = *heap_.Items(heap_.Get(list)).items;
    items.push_back(run);
    heap_.SetItems(list, std::move(items));
  }

  ir::LoopStep Step(const Expr& number, const Values& values,
                    const std::string& source) {
    Load(values);
    Changes before;
    for (const auto& [cell, carried] : carried_) {
      if (carried.mode == Carried::Mode::kAppended) Append(cell, {});
    }
    ir::LoopStep step;
    const Changes changes = heap_.Isolate([&] {
      loop_.body(number + first_step_);
      step.proceed = loop_.condition();
    });
    for (const auto& [cell, unused] : changes) before[cell] = heap_.Get(cell);
    heap_.Apply(changes);
    if (!b_.ok()) return {};
    b_.SetSource(source);
    for (const auto& [cell, content] : before) {
      if (!carried_.contains(cell) && !content.Is<Undefined>())
        Discover(cell, content);
    }
    for (auto& [cell, carried] : carried_) {
      Save(cell, carried, step.carried);
      carried.appended_per_step = 0;
      if (carried.mode == Carried::Mode::kAppended && before.contains(cell))
        Collect(cell, heap_.Items(before[cell]), carried, step.stacked);
    }
    return step;
  }

  void Discover(Cell cell, const Object& before) {
    const Object after = heap_.Get(cell);
    const bool are_lists = after.index() == before.index() &&
                           (after.Is<Tuple>() || after.Is<List>());
    const Tuple old_items = are_lists ? heap_.Items(before) : Tuple();
    const Tuple new_items = are_lists ? heap_.Items(after) : Tuple();
    Carried carried;
    std::optional<Form> form;
    if (new_items.has_runs || new_items.size() > old_items.size()) {
      const bool only_appends =
          after.Is<Tuple>() && StartsWith(new_items, old_items);
      carried.mode =
          only_appends ? Carried::Mode::kAppended : Carried::Mode::kGrowing;
      form = ElementForm(heap_, new_items.items->back());
    } else {
      form = FormOf(heap_, before.Is<Uninitialized>() ? after : before);
    }
    if (!form) return RefuseChange(after);
    carried.form = *std::move(form);
    discovered_[cell] = std::move(carried);
  }

  void Collect(Cell list, const Tuple& before, Carried& carried,
               Values& stacked) {
    const Tuple after = heap_.Items(heap_.Get(list));
    if (!StartsWith(after, before)) return RefuseChange(after);
    carried.appended_per_step = after.size() - before.size();
    for (size_t index = before.size(); index < after.size(); ++index)
      stacked.push_back(ToValue(heap_, after[index]));
  }

  void Finish(const ir::LoopResult& result) {
    Load(result.carried);
    auto stacked = result.stacked.begin();
    for (const auto& [cell, carried] : carried_) {
      if (carried.mode != Carried::Mode::kAppended ||
          carried.appended_per_step == 0)
        continue;
      Sequence sequence;
      sequence.AppendSteps(
          b_, Values(stacked, stacked + carried.appended_per_step));
      stacked += carried.appended_per_step;
      Append(cell, {sequence.pieces[0].value, carried.form.leaf});
    }
  }

  void RefuseChange(const Object& content) {
    if (const auto* poison = content.As<Poison>()) heap_.Unknown(poison->cause);
    if (!b_.ok()) return;
    heap_.Unknown(absl::StrCat(
        "a loop of unknown length changes the type, rank or structure of ",
        KindOf(content),
        ". Keep those the same in every step, or fix the length with "
        "--input."));
  }

  Heap& heap_;
  Builder& b_;
  const PythonLoop& loop_;
  int64_t first_step_;
  std::map<Cell, Carried> carried_;
  // They join carried_ only once the builder has finished with the loop.
  std::map<Cell, Carried> discovered_;
};

void UnrollStep(Heap& heap, const PythonLoop& loop, int64_t step) {
  for (auto& [cell, content] : heap.Isolate([&] { loop.body(step); })) {
    // The body's own variables end with it.
    if (!heap.Get(cell).Is<Undefined>()) heap.Set(cell, std::move(content));
  }
}

}  // namespace

void Repeat(Heap& heap, const PythonLoop& loop) {
  Builder& b = heap.b;
  const std::string source = b.source();
  const std::optional<int64_t> known_count =
      loop.count ? loop.count->AsConstant() : std::nullopt;
  const bool is_short = known_count && *known_count <= kAlwaysUnrolledSteps;
  for (int64_t step = 0; heap.Spend(); ++step) {
    b.SetSource(source);
    const Expr runs =
        And(loop.condition(), loop.count ? Less(step, *loop.count) : 1);
    const std::optional<bool> known = b.Decide(runs);
    if (known == false) return;
    if (!known || (!is_short && step <= kMaxPeeledSteps)) {
      RolledLoop rolled(heap, loop, step);
      if (rolled.Plan() || (!known && step >= kMaxPeeledSteps))
        return rolled.Emit();
      b.Check(runs, "this loop must run at least once");
    }
    UnrollStep(heap, loop, step);
  }
}

}  // namespace rnnvm::compiler::torch
