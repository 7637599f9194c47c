#include "compiler/import/pytorch/eval/heap.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/import/common/shape_ops.h"

namespace rnnvm::compiler::torch {
namespace {

// Whether the window may show an element twice, as expand and unfold can.
bool MayRepeat(const Builder& b, const ir::ViewSpec& spec) {
  for (auto axis = spec.axes.begin(); axis != spec.axes.end(); ++axis) {
    if (axis->size == 1) continue;
    if (axis->source < 0) return true;
    for (auto other = spec.axes.begin(); other != axis; ++other) {
      if (other->source == axis->source && other->size != 1 &&
          b.Decide(LessEqual(axis->size * axis->step, other->step)) != true &&
          b.Decide(LessEqual(other->size * other->step, axis->step)) != true) {
        return true;
      }
    }
  }
  return false;
}

std::vector<ViewStep> StepsOf(const Tensor& tensor) {
  return tensor.steps ? *tensor.steps : std::vector<ViewStep>();
}

// `chosen` if the condition holds, and then it has the shape of `otherwise`.
Value Choose(Builder& b, const Expr& condition, Value chosen, Value otherwise) {
  return b.If(
      condition,
      [&] {
        return Values{
            b.View(chosen, ir::ViewSpec::Identity(otherwise.shape()))};
      },
      [&] { return Values{otherwise}; })[0];
}

Poison WrittenAlias(const Builder& b) {
  return {absl::StrCat(
      "this reads a tensor or list that may be an alias of the one that ",
      b.source(),
      " writes in place, and whether it is cannot be known while compiling. "
      "Write to a clone() there, or use the operator that makes a new value.")};
}

}  // namespace

Cell Heap::New(Object content) {
  cells_.push_back(std::move(content));
  return static_cast<Cell>(cells_.size() - 1);
}

void Heap::Set(Cell cell, Object content) {
  Object& slot = cells_[static_cast<size_t>(cell)];
  if (!journals_.empty() && cell < journals_.back().first_new)
    journals_.back().originals.try_emplace(cell, slot);
  slot = std::move(content);
}

void Heap::Apply(const Changes& changes) {
  for (const auto& [cell, content] : changes) Set(cell, content);
}

Changes Heap::Isolate(const std::function<void()>& body) {
  journals_.push_back({static_cast<Cell>(cells_.size())});
  body();
  Changes changes;
  for (auto& [cell, original] : journals_.back().originals) {
    Object& slot = cells_[static_cast<size_t>(cell)];
    if (!Identical(slot, original)) changes[cell] = std::move(slot);
    slot = std::move(original);
  }
  journals_.pop_back();
  return changes;
}

Object Heap::NewTuple(Objects items) {
  Tuple tuple(std::move(items));
  if (tuple.depth <= kMaxNesting && tuple.weight <= kMaxListLength)
    return tuple;
  return b.Refuse("a tuple is too deep or too large");
}

Tuple Heap::Items(const Object& container) {
  const Object* content = &container;
  if (const auto* list = container.As<List>()) content = &Get(list->items);
  if (const auto* dict = container.As<Dict>()) content = &Get(dict->items);
  if (const auto* tuple = content->As<Tuple>()) return *tuple;
  Mismatch(*content, "a list or a tuple");
  return {};
}

void Heap::SetItems(Cell container, Objects items) {
  // Each change copies the list, so a long one costs more steps.
  constexpr int64_t kItemsPerStep = 64;
  if (!Spend(items.size() / kItemsPerStep)) return;
  InvalidateAliases(container, /*follows_choices=*/false);
  Set(container, NewTuple(std::move(items)));
}

Tensor Heap::NewTensor(Value value, Strides strides) {
  return NewIdentity({.storage = New(value),
                      .base = value,
                      .value = value,
                      .strides = std::move(strides)});
}

Tensor Heap::NewIdentity(Tensor tensor) {
  tensor.identity = New(None());
  return tensor;
}

Tensor Heap::Current(Tensor tensor) const {
  for (;;) {
    const auto* changed = Get(tensor.identity).As<Tensor>();
    if (changed == nullptr || changed->identity == tensor.identity)
      return tensor;
    tensor = *changed;
  }
}

void Heap::ChangeShape(const Tensor& tensor, const Tensor& view) {
  // A branch or a loop that does this must find a tensor here before it too.
  Object& before = cells_[static_cast<size_t>(tensor.identity)];
  if (before.Is<None>()) before = tensor;
  // A copy that may be this very tensor would keep the old shape.
  InvalidateAliases(tensor.storage, /*follows_choices=*/false);
  for (const Cell copy : aliases.EffectOfWrite(tensor.storage, false).outdated)
    Set(copy, WrittenAlias(b));
  Set(tensor.identity, view);
}

Value Heap::Follow(Value parent, const ViewStep& step) {
  return step.spec ? b.View(parent, *step.spec) : b.Reshape(parent, step.shape);
}

Value Heap::ReadStorage(Cell storage) {
  const Object& content = Get(storage);
  if (!content.Is<Value>()) return Mismatch(content, "a tensor");
  Value value = *content.As<Value>();
  if (!outdated_.contains(storage)) return value;
  for (const AliasGraph::Choice& choice : aliases.ChoicesOf(storage)) {
    if (b.Decide(choice.condition) != false && Spend())
      value = Choose(b, choice.condition, Read(choice.source), value);
  }
  return value;
}

Value Heap::Read(const Tensor& given) {
  const Tensor tensor = Current(given);
  if (Get(tensor.identity).Is<Poison>())
    return Mismatch(Get(tensor.identity), "a tensor");
  RequireKeptAxes(b, tensor.kept);
  Value value = ReadStorage(tensor.storage);
  if (!tensor.steps) return value;
  if (value == tensor.base) return tensor.value;
  for (const ViewStep& step : *tensor.steps) value = Follow(value, step);
  return value;
}

Tensor Heap::Write(const Tensor& tensor, Value value) {
  RequireKeptAxes(b, tensor.kept);
  return Store(Current(tensor), value, {});
}

Tensor Heap::Store(const Tensor& tensor, Value value,
                   std::vector<Cell> writers) {
  Values chain = {ReadStorage(tensor.storage)};
  const std::vector<ViewStep> steps = StepsOf(tensor);
  for (const ViewStep& step : steps)
    chain.push_back(Follow(chain.back(), step));
  Tensor written = tensor;
  value = written.value =
      b.BroadcastTo(b.Cast(value, chain.back().dtype()), chain.back().shape());
  for (size_t k = steps.size(); k-- > 0;) {
    const std::optional<ir::ViewSpec>& spec = steps[k].spec;
    if (spec && MayRepeat(b, *spec)) {
      b.Fail(
          "a tensor that shows an element twice, as after expand or unfold, "
          "cannot be written in place. Call clone() on it first.");
    }
    value = spec ? b.Update(chain[k], *spec, value)
                 : b.Reshape(value, chain[k].shape());
  }
  written.base = value;
  writers.push_back(tensor.storage);
  for (const AliasGraph::Choice& choice : aliases.ChoicesOf(tensor.storage)) {
    if (b.Decide(choice.condition) == false || !Spend()) continue;
    Store(choice.source,
          Choose(b, choice.condition, value, Read(choice.source)), writers);
  }
  InvalidateAliases(tensor.storage, /*follows_choices=*/true, writers);
  Set(tensor.storage, value);
  return written;
}

void Heap::InvalidateAliases(Cell written, bool follows_choices,
                             const std::vector<Cell>& writers) {
  const AliasGraph::Effect effect =
      aliases.EffectOfWrite(written, follows_choices);
  constexpr int64_t kAliasesPerStep = 16;
  Spend(std::ssize(effect.unreadable) / kAliasesPerStep);
  for (const Cell cell : effect.unreadable) {
    if (!Get(cell).Is<Poison>()) Set(cell, WrittenAlias(b));
  }
  for (const Cell cell : effect.outdated) {
    if (std::ranges::count(writers, cell) == 0) outdated_.insert(cell);
  }
}

Tensor Heap::Derive(const Tensor& tensor, ViewStep step) {
  Tensor view = NewIdentity(tensor);
  view.base = ReadStorage(tensor.storage);
  view.value = Follow(Read(tensor), step);
  view.kept.clear();
  view.is_python_number = false;
  if (!b.ok()) return tensor;
  std::vector<ViewStep> steps = StepsOf(tensor);
  step.shape = view.value.shape();
  if (!steps.empty() &&
      steps.back().spec.has_value() == step.spec.has_value()) {
    if (step.spec) step.spec = steps.back().spec->Then(*step.spec);
    steps.pop_back();
  }
  steps.push_back(std::move(step));
  Spend(steps.size() - 1);
  view.steps = std::make_shared<const std::vector<ViewStep>>(std::move(steps));
  return view;
}

Tensor Heap::View(const Tensor& given, const ir::ViewSpec& spec) {
  const Tensor tensor = Current(given);
  const Shape shape = Read(tensor).shape();
  if (!b.ok() || spec == ir::ViewSpec::Identity(shape))
    return NewIdentity(tensor);
  Tensor view = Derive(tensor, {spec});
  if (b.ok()) view.strides = StridesThrough(tensor.strides, shape, spec);
  return view;
}

Tensor Heap::Reshape(const Tensor& given, const Shape& shape) {
  const Tensor tensor = Current(given);
  const Shape before = Read(tensor).shape();
  if (shape == before) return NewIdentity(tensor);
  Tensor view = Derive(tensor, {std::nullopt, shape});
  if (b.ok())
    view.strides =
        StridesAfterReshape(tensor.strides, before, view.value.shape());
  return view;
}

std::optional<Cell> Heap::MemoryOf(const Object& object) const {
  if (const auto* tensor = object.As<Tensor>()) return Current(*tensor).storage;
  if (const auto* run = object.As<Run>()) return run->stacked.storage;
  if (const auto* list = object.As<List>()) return list->items;
  if (const auto* packed = object.As<Packed>()) return packed->storage;
  if (const auto* complex = object.As<Complex>()) return complex->storage;
  if (const auto* maybe = object.As<Maybe>()) return MemoryOf(*maybe->value);
  return std::nullopt;
}

void Heap::MayAlias(const Object& copy, const Objects& sources) {
  const std::optional<Cell> cell = MemoryOf(copy);
  for (const Object& source : sources) {
    const std::optional<Cell> other = MemoryOf(source);
    if (cell && other && cell != other) aliases.Link(*cell, *other);
  }
}

void Heap::AliasIf(const Tensor& copy, const Expr& condition, Tensor source) {
  const bool repeats =
      std::ranges::any_of(StepsOf(source), [&](const ViewStep& step) {
        return step.spec && MayRepeat(b, *step.spec);
      });
  if (repeats) return aliases.Link(copy.storage, source.storage);
  // The cached value may be local to a branch.
  source.base = {};
  source.kept.clear();
  aliases.Choose(copy.storage, {condition, NewIdentity(std::move(source))});
}

const Poison* Heap::FindPoison(const Object& object) const {
  const std::optional<Cell> cell = MemoryOf(object);
  return cell ? Get(*cell).As<Poison>() : nullptr;
}

Value Heap::Unknown(const std::string& message) {
  if (trials_ == 0) return b.Refuse(message);
  trial_lacks_knowledge_ = true;
  return b.Fail(message);
}

std::optional<ir::Arm> Heap::Trial(const std::function<void()>& body) {
  const bool outer = std::exchange(trial_lacks_knowledge_, false);
  const std::string source = b.source();
  ++trials_;
  const ir::Arm arm = b.BuildArm(1, body);
  --trials_;
  b.SetSource(source);
  const bool works = !std::exchange(trial_lacks_knowledge_, outer) &&
                     arm.failure.ok() && b.ok();
  return works ? std::optional(arm) : std::nullopt;
}

Value Heap::Mismatch(const Object& object, const std::string& wanted) {
  if (!b.ok()) return {};
  if (const auto* poison = object.As<Poison>()) return Unknown(poison->cause);
  return Unknown(
      absl::StrCat("expected ", wanted, ", but found ", KindOf(object)));
}

}  // namespace rnnvm::compiler::torch
