#include "compiler/import/pytorch/eval/control_flow.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/pytorch/eval/conversions.h"
#include "compiler/import/pytorch/eval/lazy_state.h"
#include "compiler/import/pytorch/eval/pytree.h"

namespace rnnvm::compiler::torch {
namespace {

using Pair = std::array<Object, 2>;

// Makes the merged object, once the branch has been joined.
using Recipe = std::function<Object()>;

Recipe Just(const Object& object) {
  return [object] { return object; };
}

Recipe Unmergeable(const Pair& pair) {
  return Just(Poison{absl::StrCat("a branch that is taken while running gives ",
                                  KindOf(pair[0]), " or ", KindOf(pair[1]),
                                  " of another type or rank. Settle its "
                                  "condition with --input or --bind.")});
}

// Whether an enclosing branch has tested it against None, or for its length.
// This keeps sizes static after `if len(cache) == 0: cache = zeros(...)`.
bool IsKnownToBeSet(Heap& heap, const Maybe& maybe) {
  const auto holds = [&](const Expr& number) {
    return heap.b.Decide(NotEqual(number, 0)).value_or(false);
  };
  if (holds(maybe.token)) return true;
  const auto* tensor = maybe.value->As<Tensor>();
  return tensor != nullptr &&
         (holds(Select(maybe.token, tensor->value.dim(0), 0)) ||
          holds(Select(maybe.token, Product(tensor->value.shape()), 0)));
}

class Merger {
 public:
  Merger(Heap& heap, const Expr& condition)
      : heap_(heap),
        b_(heap.b),
        condition_(condition),
        first_symbol_(b_.graph().symbol_count()),
        first_slot_(heap.NextSlot()) {}

  void Evaluate(int index, const std::function<void()>& body) {
    Side& side = sides_[index];
    side.arm = b_.BuildArm(index == 0 ? condition_ : Not(condition_),
                           [&] { side.changes = heap_.Isolate(body); });
  }

  void Join() {
    std::map<HeapSlot, Recipe> recipes;
    if (!sides_[0].arm.failure.ok() || !sides_[1].arm.failure.ok()) {
      heap_.Apply(sides_[sides_[0].arm.failure.ok() ? 0 : 1].changes);
    } else {
      for (const Side& side : sides_) {
        for (const auto& [slot, unused] : side.changes) {
          if (!recipes.contains(slot))
            recipes[slot] = Merge({Content(0, slot), Content(1, slot)}, 0);
        }
      }
    }
    joined_ = b_.Join(condition_, sides_[0].arm, sides_[0].values,
                      sides_[1].arm, sides_[1].values);
    if (!b_.ok()) return;
    joined_.resize(sides_[0].values.size());
    for (const auto& [slot, recipe] : recipes) heap_.Set(slot, recipe());
  }

 private:
  struct Side {
    ir::Arm arm;
    Changes changes;
    Values values;
  };

  Object Content(int side, HeapSlot slot) const {
    const auto changed = sides_[side].changes.find(slot);
    return changed == sides_[side].changes.end() ? heap_.Get(slot)
                                                 : changed->second;
  }

  // Evaluates `function` at the end of a side.
  template <typename Function>
  auto At(int side, const Function& function) {
    decltype(function()) result{};
    b_.ExtendArm(sides_[side].arm, [&] {
      heap_.Isolate([&] {
        heap_.Apply(sides_[side].changes);
        result = function();
      });
    });
    return result;
  }

  bool IsFromOutside(const Expr& expr) const {
    return !expr.UsesAny([&](int id) { return id >= first_symbol_; });
  }

  // Whether the tensor depends only on what was defined before the branch.
  bool IsFromOutside(const Tensor& tensor) const {
    std::vector<Expr> exprs;
    for (const ViewOp& op : tensor.ViewOps()) {
      exprs.insert(exprs.end(), op.shape.begin(), op.shape.end());
      if (!op.spec) continue;
      exprs.insert(exprs.end(), op.spec->starts.begin(), op.spec->starts.end());
      for (const ir::ViewSpec::Axis& axis : op.spec->axes)
        exprs.push_back(axis.step);
    }
    return tensor.storage < first_slot_ &&
           std::ranges::all_of(exprs,
                               [&](const Expr& x) { return IsFromOutside(x); });
  }

  std::function<Value()> JoinValues(Value then_value, Value else_value) {
    sides_[0].values.push_back(then_value);
    sides_[1].values.push_back(else_value);
    return
        [this, index = sides_[0].values.size() - 1] { return joined_[index]; };
  }

  Recipe Merge(const Pair& pair, int depth) {
    if (Identical(pair[0], pair[1]) || !heap_.Spend()) return Just(pair[0]);
    if (depth > kMaxNesting) return Unmergeable(pair);
    for (const int side : {0, 1}) {
      if (pair[side].Is<Undefined>() || pair[side].Is<Poison>())
        return Just(pair[side]);
      const std::optional<HeapSlot> memory =
          At(side, [&] { return heap_.MemoryOf(pair[side]); });
      if (memory && Content(side, *memory).Is<Poison>())
        return Just(Content(side, *memory));
    }
    for (const int side : {0, 1}) {
      if (pair[side].Is<Uninitialized>())
        return MergeWithUnused(pair, side, depth);
      if (!pair[side].Is<Maybe>() || !At(side, [&] {
            return IsKnownToBeSet(heap_, *pair[side].As<Maybe>());
          }))
        continue;
      Pair resolved = pair;
      resolved[side] = At(side, [&] { return Resolve(heap_, pair[side]); });
      return Merge(resolved, depth + 1);
    }
    if (pair[0].Is<Maybe>() || pair[1].Is<Maybe>() ||
        IsUnset(heap_, pair[0]) != IsUnset(heap_, pair[1])) {
      if (const std::optional<Recipe> recipe = MergeOptional(pair, depth))
        return *recipe;
    }
    if (pair[0].index() != pair[1].index()) return Unmergeable(pair);
    if (pair[0].Is<Tensor>()) return MergeTensors(pair);
    if (LeafOf(pair[0])) return MergeLeaves(pair);
    if (pair[0].Is<Tuple>())
      return MergeItems(*pair[0].As<Tuple>(), *pair[1].As<Tuple>(), depth);
    if (!pair[0].Is<List>()) return Unmergeable(pair);
    const Recipe items = Merge({Content(0, pair[0].As<List>()->items),
                                Content(1, pair[1].As<List>()->items)},
                               depth + 1);
    return [this, items, pair] {
      const List merged = {heap_.New(items())};
      heap_.MayAlias(merged, {pair[0], pair[1]});
      return merged;
    };
  }

  Recipe MergeLeaves(const Pair& pair) {
    const Leaf leaf = *LeafOf(pair[0]);
    if (leaf == Leaf::kInt || leaf == Leaf::kBool) {
      const Expr a = ToExpr(heap_, pair[0]);
      const Expr b = ToExpr(heap_, pair[1]);
      if (IsFromOutside(a) && IsFromOutside(b)) {
        return Just(leaf == Leaf::kInt
                        ? Object(Int{Select(condition_, a, b)})
                        : Object(Bool{Select(condition_, a, b)}));
      }
    }
    const Value a = At(0, [&] { return ToValue(heap_, pair[0]); });
    const Value b = At(1, [&] { return ToValue(heap_, pair[1]); });
    if (a.rank() != b.rank() || a.dtype() != b.dtype())
      return Unmergeable(pair);
    return [this, leaf, value = JoinValues(a, b)] {
      return FromValue(heap_, value(), leaf);
    };
  }

  Recipe MergeTensors(Pair pair) {
    for (const int side : {0, 1})
      pair[side] =
          At(side, [&] { return heap_.Current(*pair[side].As<Tensor>()); });
    for (const auto& [known, recipe] : merged_tensors_) {
      if (Identical(known[0], pair[0]) && Identical(known[1], pair[1]))
        return recipe;
    }
    Recipe once = [this, pair, leaf = MergeLeaves(pair),
                   made = std::make_shared<Object>()] {
      if (made->Is<None>()) *made = LinkToSides(leaf(), pair);
      return *made;
    };
    return merged_tensors_.emplace_back(pair, std::move(once)).second;
  }

  Object LinkToSides(const Object& merged, const Pair& pair) {
    if (!merged.Is<Tensor>()) return merged;
    Tensor copy = *merged.As<Tensor>();
    for (const int side : {0, 1}) {
      const Tensor& source = *pair[side].As<Tensor>();
      if (source.strides != Contiguous()) copy.strides = std::nullopt;
      if (IsFromOutside(source)) {
        heap_.AliasIf(copy, side == 0 ? condition_ : Not(condition_), source);
      } else {
        heap_.aliases.Link(copy.storage, source.storage);
      }
    }
    return copy;
  }

  // The side `unused` has no value, so it gets zeros shaped like the other's.
  Recipe MergeWithUnused(Pair pair, int unused, int depth) {
    const Object used = pair[1 - unused];
    const std::optional<TreeSpec> tree =
        At(1 - unused, [&] { return TreeSpecOf(heap_, used); });
    if (!tree)
      return used.Is<std::string>() || used.Is<std::shared_ptr<Instance>>()
                 ? Just(used)
                 : Unmergeable(pair);
    if (used.Is<Tensor>()) {
      Tensor tensor =
          At(1 - unused, [&] { return heap_.Current(*used.As<Tensor>()); });
      tensor.base = {};  // The cached value may be local to the side.
      if (IsFromOutside(tensor)) return Just(tensor);
    }
    pair[unused] = At(unused, [&] {
      Values zeros;
      Flatten(heap_, *tree, Uninitialized(), zeros);
      std::span<const Value> values = zeros;
      return Unflatten(heap_, *tree, values);
    });
    return Merge(pair, depth + 1);
  }

  // Merges into a Maybe. Empty if both are vectors, which need no token.
  std::optional<Recipe> MergeOptional(const Pair& pair, int depth) {
    Pair tokens;
    Pair values;
    bool starts_as_none = false;
    bool are_vectors = true;
    for (const int side : {0, 1}) {
      const Object& object = pair[side];
      are_vectors &=
          object.Is<Tensor>() && object.As<Tensor>()->value.rank() == 1;
      if (const auto* maybe = object.As<Maybe>()) {
        tokens[side] = Int{maybe->token};
        values[side] = *maybe->value;
        starts_as_none |= maybe->starts_as_none;
      } else if (IsUnset(heap_, object)) {
        tokens[side] = Int{0};
        values[side] = Uninitialized();
        starts_as_none |= object.Is<None>();
      } else {
        tokens[side] = Int{At(side, [&] { return SizeToken(heap_, object); })};
        values[side] = object;
      }
    }
    if (are_vectors) return std::nullopt;
    return [this, starts_as_none, token = Merge(tokens, depth + 1),
            value = Merge(values, depth + 1)] {
      return Maybe{ToExpr(heap_, token()),
                   std::make_shared<const Object>(value()), starts_as_none};
    };
  }

  Recipe MergeItems(const Tuple& a, const Tuple& b, int depth) {
    std::vector<Recipe> items;
    size_t index = 0;
    for (; index < std::min(a.size(), b.size()); ++index) {
      const bool line_up = a.size() == b.size() &&
                           !a[index].Is<StackedItems>() &&
                           !b[index].Is<StackedItems>();
      if (!line_up && !Identical(a[index], b[index])) break;
      items.push_back(Merge({a[index], b[index]}, depth + 1));
    }
    if (index < std::max(a.size(), b.size())) {
      items.push_back(
          MergeTails({Objects(a.items->begin() + index, a.items->end()),
                      Objects(b.items->begin() + index, b.items->end())}));
    }
    return [items, fields = a.fields] {
      Objects merged;
      for (const Recipe& item : items) merged.push_back(item());
      Tuple tuple(std::move(merged));
      tuple.fields = fields;
      return tuple;
    };
  }

  // Stacks the tails of two lists into one tensor, whose length is dynamic.
  Recipe MergeTails(const std::array<Objects, 2>& tails) {
    const int filled = tails[0].empty() ? 1 : 0;
    const std::optional<TreeSpec> element =
        At(filled, [&] { return ElementSpec(heap_, tails[filled][0]); });
    if (!element)
      return Just(
          Poison{"a branch that is taken while running can only append tensors "
                 "or numbers to a list"});
    const Value a =
        At(0, [&] { return StackItems(heap_, tails[0], *element); });
    const Value b =
        At(1, [&] { return StackItems(heap_, tails[1], *element); });
    return [this, tails, leaf = element->leaf, stacked = JoinValues(a, b)] {
      const StackedItems stack = {heap_.NewTensor(stacked()), leaf};
      for (const Objects& tail : tails) heap_.MayAlias(stack, tail);
      return stack;
    };
  }

  Heap& heap_;
  Builder& b_;
  Expr condition_;
  // Later symbols and slots exist only inside a side.
  int first_symbol_;
  HeapSlot first_slot_;
  // Memoised, so that variables that alias on both sides still alias after.
  std::vector<std::pair<Pair, Recipe>> merged_tensors_;
  std::array<Side, 2> sides_;
  Values joined_;
};

}  // namespace

void Branch(Heap& heap, const Expr& condition,
            const std::function<void()>& then_body,
            const std::function<void()>& else_body) {
  if (!heap.b.ok()) return;
  if (const auto known = heap.b.Decide(condition))
    return *known ? then_body() : else_body();
  const std::string source = heap.b.source();
  Merger merger(heap, condition);
  merger.Evaluate(0, then_body);
  merger.Evaluate(1, else_body);
  heap.b.SetSource(source);
  if (heap.b.ok()) merger.Join();
}

}  // namespace rnnvm::compiler::torch
