#include "compiler/import/pytorch/eval/carried_aliases.h"

#include <algorithm>

#include "compiler/import/pytorch/eval/conversions.h"

namespace rnnvm::compiler::torch {
namespace {

void AddSlotsFrom(Heap& heap, const Form& form, const Object& given,
                  CarriedAliases::Key& key, CarriedAliases::Slots& slots) {
  const Object& object = given.Is<Maybe>() ? *given.As<Maybe>()->value : given;
  if (object.Is<Tensor>() || object.Is<List>()) slots[key].push_back(object);
  ++key.second;
  const Tuple items =
      object.Is<Tuple>() || object.Is<List>() ? heap.Items(object) : Tuple();
  for (size_t k = 0; k < form.items.size(); ++k)
    AddSlotsFrom(heap, form.items[k], k < items.size() ? items[k] : None(), key,
                 slots);
}

bool Intersect(const std::set<Cell>& a, const std::set<Cell>& b) {
  return std::ranges::any_of(a, [&](Cell cell) { return b.contains(cell); });
}

}  // namespace

void CarriedAliases::AddSlots(Heap& heap, Cell owner, const Form& form,
                              const Object& object, Slots& slots) {
  Key key = {owner, 0};
  AddSlotsFrom(heap, form, object, key, slots);
}

bool CarriedAliases::Learn(Heap& heap, const Slots& slots, Cell first_local) {
  bool is_new = false;
  std::map<Cell, std::vector<std::pair<Key, Cell>>> holders;  // By origin.
  for (const auto& [key, objects] : slots) {
    for (const Object& object : objects) {
      const std::optional<Cell> cell = heap.MemoryOf(object);
      if (!cell) continue;
      if (const auto* tensor = object.As<Tensor>();
          tensor && heap.Current(*tensor).strides != Contiguous())
        is_new |= strided_.insert(key.first).second;
      for (const Cell origin : heap.aliases.Origins(*cell)) {
        if (!heap.Spend()) return false;
        if (origin < first_local) is_new |= sources_[key].insert(origin).second;
        for (const auto& [other_key, other] : holders[origin]) {
          if (other_key != key && !heap.aliases.AreSeparate(*cell, other))
            is_new |= sharing_.emplace(other_key, key).second;
        }
        holders[origin].emplace_back(key, *cell);
      }
    }
  }
  return is_new;
}

Object CarriedAliases::Load(Heap& heap, Cell owner, const Form& form,
                            std::span<const Value>& values,
                            Slots& copies) const {
  Object object =
      Unflatten(heap, form, values,
                strided_.contains(owner) ? std::nullopt : Contiguous());
  AddSlots(heap, owner, form, object, copies);
  return object;
}

void CarriedAliases::Link(Heap& heap, const Slots& copies) const {
  std::map<Key, Cell> cells;
  for (const auto& [key, objects] : copies) {
    if (const std::optional<Cell> cell = heap.MemoryOf(objects[0]))
      cells[key] = *cell;
  }
  for (const auto& [key, cell] : cells) {
    const auto sources = sources_.find(key);
    if (sources == sources_.end()) continue;
    for (const Cell source : sources->second) heap.aliases.Link(cell, source);
    for (auto other = sources_.begin(); other != sources; ++other) {
      if (cells.contains(other->first) &&
          !sharing_.contains({other->first, key}) &&
          Intersect(other->second, sources->second)) {
        heap.aliases.Separate(cells[other->first], cell);
      }
    }
  }
  for (const auto& [first, second] : sharing_) {
    if (!cells.contains(first) || !cells.contains(second)) continue;
    // It stands for whatever the previous step gave to both.
    const Cell common = heap.New(None());
    heap.aliases.Link(cells[first], common);
    heap.aliases.Link(cells[second], common);
  }
}

}  // namespace rnnvm::compiler::torch
