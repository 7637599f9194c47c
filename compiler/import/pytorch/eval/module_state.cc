#include "compiler/import/pytorch/eval/module_state.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/pytorch/eval/control_flow.h"
#include "compiler/import/pytorch/eval/conversions.h"
#include "compiler/import/pytorch/eval/lazy_state.h"

namespace rnnvm::compiler::torch {
namespace {

constexpr int kMaxEvaluations = 16;

void RefuseState(Builder& b) {
  b.Refuse(
      "forward changes it to another type, or to sizes that do not follow from "
      "the inputs', so it cannot be state. "
      "Keep it in a buffer of fixed shape, or pass it in and out.");
}

}  // namespace

absl::Status ModuleState::BuildModel(ir::Graph& graph,
                                     const BuildFunction& build) {
  ModuleState state;
  const auto poll_interrupt = graph.poll_interrupt;
  const bool expects_unrolled_loops = graph.expects_unrolled_loops;
  for (int evaluation = 0; evaluation < kMaxEvaluations; ++evaluation) {
    std::destroy_at(&graph);
    std::construct_at(&graph)->poll_interrupt = poll_interrupt;
    graph.expects_unrolled_loops = expects_unrolled_loops;
    state.watched_.clear();
    state.arguments_.clear();
    state.names_.clear();
    state.has_run_ = {};
    Builder b(graph);
    Heap heap(b);
    RNNVM_RETURN_IF_ERROR(build(heap, state));
    if (b.ok() && state.FindNewState(heap) && b.ok()) continue;
    for (const auto& [index, found] : state.found_) {
      if (b.ok()) state.SetNextValues(heap, state.watched_[index], found);
    }
    if (b.ok()) state.NoteWrittenArguments(heap);
    return b.status();
  }
  return Invalid("the module's state does not settle in ", kMaxEvaluations,
                 " calls. Pass it in and out instead.");
}

void ModuleState::Watch(Heap& heap, const std::string& name, HeapSlot slot,
                        const void* storage) {
  watched_.push_back({name, slot, heap.Get(slot), storage});
}

void ModuleState::WatchArgument(Heap& heap, const Object& argument) {
  WatchItem(heap, argument, {.root = argument});
}

void ModuleState::WatchItem(Heap& heap, const Object& item, Argument place) {
  const std::vector<ir::Port>& inputs = heap.b.graph().inputs;
  if (const auto* tensor = item.As<Tensor>()) {
    const auto input =
        std::ranges::find(inputs, tensor->value, &ir::Port::value);
    place.input = input - inputs.begin();
    if (input != inputs.end()) arguments_.push_back(std::move(place));
  } else if (item.Is<List>() || item.Is<Tuple>()) {
    const Tuple items = heap.Items(item);
    place.path.push_back(0);
    for (; place.path.back() < items.size(); ++place.path.back())
      WatchItem(heap, items[place.path.back()], place);
  }
}

// The model may write into a tensor, or put another in its place in a list.
void ModuleState::NoteWrittenArguments(Heap& heap) const {
  for (const Argument& argument : arguments_) {
    Object now = argument.root;
    for (const size_t index : argument.path) {
      const bool has_items = (now.Is<List>() || now.Is<Tuple>()) &&
                             heap.FindPoison(now) == nullptr;
      const Tuple items = has_items ? heap.Items(now) : Tuple();
      now = index < items.size() && !items.has_stacked ? items[index]
                                                       : Object(None());
    }
    ir::Port& input = heap.b.graph().inputs[argument.input];
    const auto* tensor = now.As<Tensor>();
    if (tensor == nullptr || heap.FindPoison(now) != nullptr) continue;
    input.written = heap.Read(*tensor);
  }
}

void ModuleState::Begin(Heap& heap) {
  first_local_ = heap.NextSlot();
  // One state may be a view of another, so read all the saved values first.
  std::map<size_t, Values> initial;
  CarriedAliases::Members saved;
  for (const auto& [index, found] : found_) {
    const Watched& watched = watched_[index];
    if (found.start != Start::kSaved) continue;
    Flatten(heap, found.tree, watched.saved, initial[index]);
    CarriedAliases::AddMembers(heap, watched.slot, found.tree, watched.saved,
                               saved);
  }
  aliases_.Learn(heap, saved, first_local_);
  CarriedAliases::Members copies;
  for (const auto& [index, found] : found_) {
    if (!heap.b.ok()) return;
    Watched& watched = watched_[index];
    watched.declared = Declare(heap, watched, found, initial[index], copies);
    if (found.start != Start::kPlaceholder)
      heap.Set(watched.slot, watched.declared);
  }
  aliases_.Link(heap, copies);
  for (const auto& [index, poison] : poisoned_)
    heap.Set(watched_[index].slot, poison);
}

Object ModuleState::Call(Heap& heap, const std::function<Object()>& forward) {
  const auto is_placeholder = [](const auto& entry) {
    return entry.second.start == Start::kPlaceholder;
  };
  if (std::ranges::none_of(found_, is_placeholder)) return forward();
  Builder& b = heap.b;
  has_run_ = AddState(b, "has_run", b.FromExpr(0), {}, Start::kSaved);
  b.SetNextState(has_run_, b.FromExpr(1));
  const HeapSlot result = heap.New(Undefined());
  const auto first_call = [&] { heap.Set(result, forward()); };
  const auto later_call = [&] {
    for (const auto& entry : found_) {
      const Watched& watched = watched_[entry.first];
      if (is_placeholder(entry)) heap.Set(watched.slot, watched.declared);
    }
    first_call();
  };
  Branch(heap, NotEqual(b.ToExpr(has_run_), 0), later_call, first_call);
  return heap.Get(result);
}

Value ModuleState::AddState(Builder& b, const std::string& name, Value initial,
                            const Shape& shape, Start start) {
  std::string unique = name;
  for (int copy = 1; !names_.insert(unique).second; ++copy)
    unique = absl::StrCat(name, "_", copy);
  const Value current = b.AddState(unique, initial, shape,
                                   /*guards_size=*/start == Start::kUnset);
  if (current)
    b.graph().states.back().is_made_by_first_call = start != Start::kSaved;
  return current;
}

Object ModuleState::Declare(Heap& heap, Watched& watched, const Found& found,
                            Values initial, CarriedAliases::Members& copies) {
  Builder& b = heap.b;
  b.SetSource(absl::StrCat("attribute '", watched.name, "'"));
  const std::vector<TreeSpec> leaves = found.tree.Leaves();
  for (size_t index = 0; index < leaves.size(); ++index) {
    const Value start = found.start == Start::kSaved
                            ? initial[index]
                            : b.Scalar(0, leaves[index].dtype);
    watched.current.push_back(
        AddState(b, watched.name, start, leaves[index].shape, found.start));
  }
  std::span<const Value> values = watched.current;
  Object object = aliases_.Load(heap, watched.slot, found.tree, values, copies);
  if (found.start != Start::kUnset) return object;
  watched.current.push_back(
      AddState(b, watched.name + ".is_set", b.FromExpr(0), {}, found.start));
  return Maybe{b.ToExpr(watched.current.back()),
               std::make_shared<const Object>(std::move(object)),
               watched.saved.Is<None>()};
}

ModuleState::Found ModuleState::Classify(Heap& heap,
                                         const Watched& watched) const {
  if (watched.storage != nullptr &&
      std::ranges::count(watched_, watched.storage, &Watched::storage) > 1) {
    heap.b.Refuse(
        "forward writes it, and it shares its memory with another saved "
        "tensor. Give each a clone() of its own.");
  }
  const Object now = heap.Get(watched.slot);
  Start start = IsUnset(heap, watched.saved) ? Start::kUnset : Start::kSaved;
  // The saved tensor's own storage may have been written since.
  const auto* tensor = watched.saved.As<Tensor>();
  std::optional<TreeSpec> tree =
      TreeSpecOf(heap, tensor ? heap.NewTensor(tensor->value) : watched.saved);
  if (Values unused;
      start == Start::kSaved && tree && !Flatten(heap, *tree, now, unused))
    start = Start::kPlaceholder;
  if (start != Start::kSaved)
    tree = TreeSpecOf(heap, now.Is<Maybe>() ? *now.As<Maybe>()->value : now);
  if (!tree) RefuseState(heap.b);
  Found found = {tree.value_or(TreeSpec()), start};
  for (const TreeSpec& leaf : found.tree.Leaves()) {
    if (!Product(leaf.shape).KnownAtBind()) RefuseState(heap.b);
  }
  return found;
}

bool ModuleState::FindNewState(Heap& heap) {
  bool is_new = false;
  CarriedAliases::Members members;
  for (size_t index = 0; index < watched_.size(); ++index) {
    const Watched& watched = watched_[index];
    const Object now = heap.Get(watched.slot);
    if (poisoned_.contains(index) ||
        (!found_.contains(index) && Identical(now, watched.saved)))
      continue;
    heap.b.SetSource(absl::StrCat("attribute '", watched.name, "'"));
    if (const auto* poison = now.As<Poison>()) {
      // It is no error unless the next call reads it.
      poisoned_[index] = *poison;
      found_.erase(index);
      is_new = true;
    } else if (found_.contains(index)) {
      CarriedAliases::AddMembers(heap, watched.slot, found_[index].tree, now,
                                 members);
    } else if (!IsUnset(heap, watched.saved) || !IsUnset(heap, now)) {
      found_[index] = Classify(heap, watched);
      is_new = true;
    }
  }
  return aliases_.Learn(heap, members, first_local_) || is_new;
}

void ModuleState::SetNextValues(Heap& heap, const Watched& watched,
                                const Found& found) {
  Builder& b = heap.b;
  b.SetSource(absl::StrCat("attribute '", watched.name, "'"));
  const Object& now = heap.Get(watched.slot);
  const auto* maybe = now.As<Maybe>();
  const bool starts_unset = found.start == Start::kUnset;
  Values next;
  if (starts_unset && IsUnset(heap, now)) {
    next = watched.current;
    next.back() = b.FromExpr(0);
  } else if (!Flatten(heap, found.tree,
                      maybe && starts_unset ? *maybe->value : now, next)) {
    return RefuseState(b);
  } else if (starts_unset) {
    next.push_back(b.FromExpr(maybe ? maybe->token : SizeToken(heap, now)));
  }
  for (size_t index = 0; index < next.size(); ++index)
    b.SetNextState(watched.current[index], next[index]);
}

}  // namespace rnnvm::compiler::torch
