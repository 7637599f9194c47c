#include "compiler/import/pytorch/eval/carried_aliases.h"

#include <algorithm>

namespace rnnvm::compiler::torch {
namespace {

void AddMembersFrom(Heap& heap, const TreeSpec& tree, const Object& given,
                    CarriedAliases::Key& key,
                    CarriedAliases::Members& members) {
  const Object& object = given.Is<Maybe>() ? *given.As<Maybe>()->value : given;
  if (object.Is<Tensor>() || object.Is<List>()) members[key].push_back(object);
  ++key.second;
  const Tuple items = ChildrenOf(heap, object).value_or(Tuple());
  for (size_t k = 0; k < tree.items.size(); ++k)
    AddMembersFrom(heap, tree.items[k], k < items.size() ? items[k] : None(),
                   key, members);
}

bool Intersect(const std::set<HeapSlot>& a, const std::set<HeapSlot>& b) {
  return std::ranges::any_of(a,
                             [&](HeapSlot slot) { return b.contains(slot); });
}

}  // namespace

void CarriedAliases::AddMembers(Heap& heap, HeapSlot owner,
                                const TreeSpec& tree, const Object& object,
                                Members& members) {
  Key key = {owner, 0};
  AddMembersFrom(heap, tree, object, key, members);
}

bool CarriedAliases::Learn(Heap& heap, const Members& members,
                           HeapSlot first_local) {
  bool is_new = false;
  std::map<HeapSlot, std::vector<std::pair<Key, HeapSlot>>>
      holders;  // By origin.
  for (const auto& [key, objects] : members) {
    for (const Object& object : objects) {
      const std::optional<HeapSlot> slot = heap.MemoryOf(object);
      if (!slot) continue;
      if (const auto* tensor = object.As<Tensor>();
          tensor && heap.Current(*tensor).strides != Contiguous())
        is_new |= strided_.insert(key.first).second;
      for (const HeapSlot origin : heap.aliases.Origins(*slot)) {
        if (!heap.Spend()) return false;
        if (origin < first_local) is_new |= sources_[key].insert(origin).second;
        for (const auto& [other_key, other] : holders[origin]) {
          if (other_key != key && !heap.aliases.AreSeparate(*slot, other))
            is_new |= sharing_.emplace(other_key, key).second;
        }
        holders[origin].emplace_back(key, *slot);
      }
    }
  }
  return is_new;
}

Object CarriedAliases::Load(Heap& heap, HeapSlot owner, const TreeSpec& tree,
                            std::span<const Value>& values,
                            Members& copies) const {
  Object object =
      Unflatten(heap, tree, values,
                strided_.contains(owner) ? std::nullopt : Contiguous());
  AddMembers(heap, owner, tree, object, copies);
  return object;
}

void CarriedAliases::Link(Heap& heap, const Members& copies) const {
  std::map<Key, HeapSlot> slots;
  for (const auto& [key, objects] : copies) {
    if (const std::optional<HeapSlot> slot = heap.MemoryOf(objects[0]))
      slots[key] = *slot;
  }
  for (const auto& [key, slot] : slots) {
    const auto sources = sources_.find(key);
    if (sources == sources_.end()) continue;
    for (const HeapSlot source : sources->second)
      heap.aliases.Link(slot, source);
    for (auto other = sources_.begin(); other != sources; ++other) {
      if (slots.contains(other->first) &&
          !sharing_.contains({other->first, key}) &&
          Intersect(other->second, sources->second)) {
        heap.aliases.Separate(slots[other->first], slot);
      }
    }
  }
  for (const auto& [first, second] : sharing_) {
    if (!slots.contains(first) || !slots.contains(second)) continue;
    // A dummy source, for what the previous step assigned to both.
    const HeapSlot common = heap.New(None());
    heap.aliases.Link(slots[first], common);
    heap.aliases.Link(slots[second], common);
  }
}

}  // namespace rnnvm::compiler::torch
