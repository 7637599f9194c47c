#include "compiler/import/torch/module_state.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/torch/conversions.h"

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
  for (int evaluation = 0; evaluation < kMaxEvaluations; ++evaluation) {
    std::destroy_at(&graph);
    std::construct_at(&graph)->poll_interrupt = poll_interrupt;
    state.watched_.clear();
    state.names_.clear();
    Builder b(graph);
    Heap heap(b);
    RNNVM_RETURN_IF_ERROR(build(heap, state));
    if (b.ok() && state.FindNewState(heap) && b.ok()) continue;
    for (const auto& [index, found] : state.found_) {
      if (b.ok()) state.SetNextValues(heap, state.watched_[index], found);
    }
    return b.status();
  }
  return Invalid("the module's state does not settle in ", kMaxEvaluations,
                 " calls. Pass it in and out instead.");
}

void ModuleState::Watch(Heap& heap, const std::string& name, Cell cell,
                        const void* storage) {
  watched_.push_back({name, cell, heap.Get(cell), storage});
}

void ModuleState::Begin(Heap& heap) {
  // One state may show another, so read all the saved values first.
  std::map<size_t, Values> initial;
  for (const auto& [index, found] : found_) {
    if (!found.starts_unset)
      Flatten(heap, found.form, watched_[index].saved, initial[index]);
  }
  for (const auto& [index, found] : found_) {
    if (heap.b.ok())
      heap.Set(watched_[index].cell,
               Declare(heap, watched_[index], found, initial[index]));
  }
}

Object ModuleState::Declare(Heap& heap, Watched& watched, const Found& found,
                            Values initial) {
  Builder& b = heap.b;
  b.SetSource(absl::StrCat("attribute '", watched.name, "'"));
  const auto add = [&](std::string name, Value start, const Shape& shape) {
    for (int copy = 1; !names_.insert(name).second; ++copy)
      name = absl::StrCat(watched.name, "_", copy);
    return watched.current.emplace_back(
        b.AddState(name, start, shape, /*guards_size=*/found.starts_unset));
  };
  const std::vector<Form> leaves = found.form.Leaves();
  for (size_t index = 0; index < leaves.size(); ++index) {
    add(watched.name,
        found.starts_unset ? b.Scalar(0, leaves[index].dtype) : initial[index],
        leaves[index].shape);
  }
  std::span<const Value> values = watched.current;
  Object object = Unflatten(heap, found.form, values);
  if (!found.starts_unset) return object;
  const Expr token = b.ToExpr(add(watched.name + ".is_set", b.FromExpr(0), {}));
  return Maybe{token, std::make_shared<const Object>(std::move(object)),
               watched.saved.Is<None>()};
}

bool ModuleState::FindNewState(Heap& heap) {
  const size_t known = found_.size();
  for (size_t index = 0; index < watched_.size(); ++index) {
    const Watched& watched = watched_[index];
    const Object& now = heap.Get(watched.cell);
    const bool starts_unset = IsUnset(heap, watched.saved);
    if (found_.contains(index) || Identical(now, watched.saved) ||
        (starts_unset && IsUnset(heap, now)))
      continue;
    heap.b.SetSource(absl::StrCat("attribute '", watched.name, "'"));
    if (watched.storage != nullptr &&
        std::ranges::count(watched_, watched.storage, &Watched::storage) > 1) {
      heap.b.Refuse(
          "forward writes it, and it shares its memory with another saved "
          "tensor. Give each a clone() of its own.");
    }
    const std::optional<Form> form =
        FormOf(heap, !starts_unset     ? watched.saved
                     : now.Is<Maybe>() ? *now.As<Maybe>()->value
                                       : now);
    if (!form) RefuseState(heap.b);
    found_[index] = {form.value_or(Form()), starts_unset};
    for (const Form& leaf : found_[index].form.Leaves()) {
      if (!Product(leaf.shape).KnownAtBind()) RefuseState(heap.b);
    }
  }
  return found_.size() > known;
}

void ModuleState::SetNextValues(Heap& heap, const Watched& watched,
                                const Found& found) {
  Builder& b = heap.b;
  b.SetSource(absl::StrCat("attribute '", watched.name, "'"));
  const Object& now = heap.Get(watched.cell);
  const auto* maybe = now.As<Maybe>();
  Values next;
  if (found.starts_unset && IsUnset(heap, now)) {
    next = watched.current;
    next.back() = b.FromExpr(0);
  } else if (!Flatten(heap, found.form,
                      maybe && found.starts_unset ? *maybe->value : now,
                      next)) {
    return RefuseState(b);
  } else if (found.starts_unset) {
    next.push_back(b.FromExpr(maybe ? maybe->token : SizeToken(heap, now)));
  }
  for (size_t index = 0; index < next.size(); ++index)
    b.SetNextState(watched.current[index], next[index]);
}

}  // namespace rnnvm::compiler::torch
