#include "compiler/import/pytorch/eval/heap.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace rnnvm::compiler::torch {
namespace {

// Whether the view may show an element twice, as expand and unfold can.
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

// Selects `chosen` if the condition holds, which implies equal shapes.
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

HeapSlot Heap::New(Object content) {
  slots_.push_back(std::move(content));
  return static_cast<HeapSlot>(slots_.size() - 1);
}

void Heap::Set(HeapSlot slot, Object content) {
  Object& held = slots_[static_cast<size_t>(slot)];
  if (!journals_.empty() && slot < journals_.back().first_new)
    journals_.back().originals.try_emplace(slot, held);
  held = std::move(content);
}

void Heap::Apply(const Changes& changes) {
  for (const auto& [slot, content] : changes) Set(slot, content);
}

Changes Heap::Isolate(const std::function<void()>& body) {
  journals_.push_back({static_cast<HeapSlot>(slots_.size())});
  body();
  Changes changes;
  for (auto& [slot, original] : journals_.back().originals) {
    Object& held = slots_[static_cast<size_t>(slot)];
    if (!Identical(held, original)) changes[slot] = std::move(held);
    held = std::move(original);
  }
  journals_.pop_back();
  return changes;
}

Object Heap::NewTuple(Objects items) {
  Tuple tuple(std::move(items));
  if (tuple.depth <= kMaxNesting && tuple.weight <= kMaxListLength)
    return tuple;
  return Refuse(b, "a tuple is too deep or too large: the limits are ",
                kMaxNesting, " levels and ", kMaxListLength,
                " items. Stack its tensors.");
}

Tuple Heap::Items(const Object& container) {
  const Object* content = &container;
  if (const auto* list = container.As<List>()) content = &Get(list->items);
  if (const auto* dict = container.As<Dict>()) content = &Get(dict->items);
  if (const auto* tuple = content->As<Tuple>()) return *tuple;
  Mismatch(*content, "a list or a tuple");
  return {};
}

void Heap::SetItems(HeapSlot container, Objects items) {
  // Each change copies the list, so charge for its length.
  constexpr int64_t kItemsPerUnit = 64;
  if (!Spend(items.size() / kItemsPerUnit)) return;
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
  // An enclosing branch or loop needs the old tensor here, to merge with.
  Object& before = slots_[static_cast<size_t>(tensor.identity)];
  if (before.Is<None>()) before = tensor;
  // A copy that may be this very tensor would keep the old shape.
  PoisonCopies(tensor.storage);
  Set(tensor.identity, view);
}

void Heap::Spoil(const Tensor& tensor, const Poison& poison) {
  const HeapSlot storage = Current(tensor).storage;
  PoisonCopies(storage);
  Set(storage, poison);
}

void Heap::PoisonCopies(HeapSlot storage) {
  InvalidateAliases(storage, /*follows_choices=*/false);
  for (const HeapSlot copy : aliases.EffectOfWrite(storage, false).outdated)
    Set(copy, WrittenAlias(b));
}

Value Heap::Follow(Value parent, const ViewOp& op) {
  return op.spec ? b.View(parent, *op.spec) : b.Reshape(parent, op.shape);
}

Value Heap::ReadStorage(HeapSlot storage) {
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
  if (!tensor.view_ops) return value;
  if (value == tensor.base) return tensor.value;
  for (const ViewOp& op : *tensor.view_ops) value = Follow(value, op);
  return value;
}

Tensor Heap::Write(const Tensor& tensor, Value value) {
  RequireKeptAxes(b, tensor.kept);
  return Store(Current(tensor), value, {});
}

Tensor Heap::Store(const Tensor& tensor, Value value,
                   std::vector<HeapSlot> writers) {
  Values chain = {ReadStorage(tensor.storage)};
  const std::vector<ViewOp> ops = tensor.ViewOps();
  for (const ViewOp& op : ops) chain.push_back(Follow(chain.back(), op));
  Tensor written = tensor;
  value = written.value =
      b.BroadcastTo(b.Cast(value, chain.back().dtype()), chain.back().shape());
  for (size_t k = ops.size(); k-- > 0;) {
    const std::optional<ir::ViewSpec>& spec = ops[k].spec;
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

void Heap::InvalidateAliases(HeapSlot written, bool follows_choices,
                             const std::vector<HeapSlot>& writers) {
  const AliasGraph::Effect effect =
      aliases.EffectOfWrite(written, follows_choices);
  constexpr int64_t kAliasesPerUnit = 16;
  Spend(std::ssize(effect.unreadable) / kAliasesPerUnit);
  for (const HeapSlot slot : effect.unreadable) {
    if (!Get(slot).Is<Poison>()) Set(slot, WrittenAlias(b));
  }
  for (const HeapSlot slot : effect.outdated) {
    if (std::ranges::count(writers, slot) == 0) outdated_.insert(slot);
  }
}

Tensor Heap::Derive(const Tensor& tensor, ViewOp op) {
  Tensor view = NewIdentity(tensor);
  view.base = ReadStorage(tensor.storage);
  view.value = Follow(Read(tensor), op);
  view.kept.clear();
  view.is_python_number = false;
  if (!b.ok()) return tensor;
  std::vector<ViewOp> ops = tensor.ViewOps();
  op.shape = view.value.shape();
  if (!ops.empty() && ops.back().spec.has_value() == op.spec.has_value()) {
    if (op.spec) op.spec = ops.back().spec->Then(*op.spec);
    ops.pop_back();
  }
  ops.push_back(std::move(op));
  Spend(ops.size() - 1);
  view.view_ops = std::make_shared<const std::vector<ViewOp>>(std::move(ops));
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

std::optional<HeapSlot> Heap::MemoryOf(const Object& object) const {
  if (const auto* tensor = object.As<Tensor>()) return Current(*tensor).storage;
  if (const auto* stack = object.As<StackedItems>())
    return stack->tensor.storage;
  if (const auto* list = object.As<List>()) return list->items;
  if (const auto* packed = object.As<Packed>()) return packed->storage;
  if (const auto* complex = object.As<Complex>())
    return MemoryOf(complex->real);
  if (const auto* maybe = object.As<Maybe>()) return MemoryOf(*maybe->value);
  return std::nullopt;
}

void Heap::MayAlias(const Object& copy, const Objects& sources) {
  if (const auto* complex = copy.As<Complex>())
    MayAlias(complex->imaginary, sources);
  const std::optional<HeapSlot> slot = MemoryOf(copy);
  for (const Object& source : sources) {
    if (const auto* complex = source.As<Complex>())
      MayAlias(copy, {complex->imaginary});
    const std::optional<HeapSlot> other = MemoryOf(source);
    if (slot && other && slot != other) aliases.Link(*slot, *other);
  }
}

void Heap::AliasIf(const Tensor& copy, const Expr& condition, Tensor source) {
  const bool repeats = std::ranges::any_of(
      source.ViewOps(),
      [&](const ViewOp& op) { return op.spec && MayRepeat(b, *op.spec); });
  if (repeats) return aliases.Link(copy.storage, source.storage);
  // The cached value may be local to a branch.
  source.base = {};
  source.kept.clear();
  aliases.Choose(copy.storage, {condition, NewIdentity(std::move(source))});
}

const Poison* Heap::FindPoison(const Object& object) const {
  const std::optional<HeapSlot> slot = MemoryOf(object);
  return slot ? Get(*slot).As<Poison>() : nullptr;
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
