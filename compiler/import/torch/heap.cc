#include "compiler/import/torch/heap.h"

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
#include "compiler/import/common/layout.h"

namespace rnnvm::compiler::torch {
namespace {

// Whether the window on a dense tensor of `shape` is dense itself.
bool IsDense(const ir::Window& window, const Shape& shape) {
  Expr stride = 1;
  for (auto axis = window.axes.rbegin(); axis != window.axes.rend(); ++axis) {
    if (axis->size == 1) continue;
    if (axis->source < 0 ||
        axis->step * Product(SubShape(shape, axis->source + 1)) != stride)
      return false;
    stride = stride * axis->size;
  }
  return true;
}

bool Repeats(const ir::Window& window) {
  return std::any_of(
      window.axes.begin(), window.axes.end(),
      [](const auto& axis) { return axis.source < 0 && axis.size != 1; });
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
  if (Spend(items.size() / kItemsPerStep))
    Set(container, NewTuple(std::move(items)));
}

Tensor Heap::NewTensor(Value value) {
  return {.storage = New(value), .base = value, .value = value};
}

Object Heap::Unwritable(Object object) {
  if (const auto* tensor = object.As<Tensor>())
    unwritable_.insert(tensor->storage);
  return object;
}

Object Heap::Adopt(const Object& result) {
  if (const auto* value = result.As<Value>()) return NewTensor(*value);
  const auto* tuple = result.As<Tuple>();
  if (tuple == nullptr) return result;
  Objects items;
  for (const Object& item : *tuple->items) items.push_back(Adopt(item));
  return Tuple(std::move(items));
}

Value Heap::Follow(Value parent, const ViewStep& step) {
  return step.window ? b.View(parent, *step.window)
                     : b.Reshape(parent, step.shape);
}

Value Heap::Read(const Tensor& tensor) {
  const Object& content = Get(tensor.storage);
  if (!content.Is<Value>()) return Mismatch(content, "a tensor");
  Value value = *content.As<Value>();
  if (!tensor.steps) return value;
  if (value == tensor.base) return tensor.value;
  for (const ViewStep& step : *tensor.steps) value = Follow(value, step);
  return value;
}

Tensor Heap::Write(const Tensor& tensor, Value value) {
  if (unwritable_.contains(tensor.storage)) {
    Unknown(
        "a write here would not reach the tensor that it "
        "shows. Call clone() on it first, or assign through an index.");
    return tensor;
  }
  Values chain = {Read({.storage = tensor.storage})};
  const std::vector<ViewStep> steps =
      tensor.steps ? *tensor.steps : std::vector<ViewStep>();
  for (const ViewStep& step : steps)
    chain.push_back(Follow(chain.back(), step));
  Tensor written = tensor;
  value = written.value =
      b.BroadcastTo(b.Cast(value, chain.back().dtype()), chain.back().shape());
  for (size_t k = steps.size(); k-- > 0;) {
    const std::optional<ir::Window>& window = steps[k].window;
    if (window && Repeats(*window))
      b.Fail(
          "an expanded tensor cannot be written in place. Call clone() on it "
          "first.");
    value = window ? b.Update(chain[k], *window, value)
                   : b.Reshape(value, chain[k].shape());
  }
  Set(tensor.storage, value);
  written.base = value;
  return written;
}

Tensor Heap::Derive(const Tensor& tensor, ViewStep step) {
  Tensor view = tensor;
  view.base = Read({.storage = tensor.storage});
  view.value = Follow(Read(tensor), step);
  if (!b.ok()) return tensor;
  std::vector<ViewStep> steps =
      tensor.steps ? *tensor.steps : std::vector<ViewStep>();
  step.shape = view.value.shape();
  if (!steps.empty() &&
      steps.back().window.has_value() == step.window.has_value()) {
    if (step.window) step.window = steps.back().window->Then(*step.window);
    steps.pop_back();
  }
  steps.push_back(std::move(step));
  Spend(steps.size() - 1);
  view.steps = std::make_shared<const std::vector<ViewStep>>(std::move(steps));
  return view;
}

Tensor Heap::View(const Tensor& tensor, const ir::Window& window) {
  const Shape shape = Read(tensor).shape();
  if (!b.ok() || window == ir::Window::Identity(shape)) return tensor;
  Tensor view = Derive(tensor, {window});
  view.contiguous = tensor.contiguous && IsDense(window, shape);
  // Two windows may undo each other.
  if (view.steps && view.steps->size() == 1 && view.steps->front().window) {
    view.contiguous = IsDense(*view.steps->front().window, view.base.shape());
  }
  return view;
}

Tensor Heap::Reshape(const Tensor& tensor, const Shape& shape) {
  if (shape == Read(tensor).shape()) return tensor;
  return Derive(tensor, {std::nullopt, shape});
}

Value Heap::Unknown(const std::string& message) {
  if (trials_ == 0) return b.Refuse(message);
  trial_lacks_knowledge_ = true;
  return b.Fail(message);
}

bool Heap::Trial(const std::function<void()>& body) {
  const bool outer = std::exchange(trial_lacks_knowledge_, false);
  const std::string source = b.source();
  ++trials_;
  const ir::Arm arm = b.BuildArm(1, body);
  --trials_;
  b.SetSource(source);
  return !std::exchange(trial_lacks_knowledge_, outer) && arm.failure.ok() &&
         b.ok();
}

Value Heap::Mismatch(const Object& object, const std::string& wanted) {
  if (!b.ok()) return {};
  if (const auto* poison = object.As<Poison>()) return Unknown(poison->cause);
  return Unknown(
      absl::StrCat("expected ", wanted, ", but found ", KindOf(object)));
}

}  // namespace rnnvm::compiler::torch
