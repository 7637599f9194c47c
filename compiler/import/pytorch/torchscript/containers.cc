#include "compiler/import/pytorch/torchscript/builtins.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/pytorch/eval/lists.h"
#include "compiler/import/pytorch/eval/pytree.h"

namespace rnnvm::compiler::torch::script {
namespace {

Expr Equals(Heap& heap, const Object& a, const Object& b, int depth = 0);

// Compares with the shape of a tensor that is an empty vector until a call sets
// it.
Expr EqualsLazyShape(Heap& heap, const Maybe& shape, const Object& other) {
  const Expr is_same = Equals(heap, *shape.value, other);
  heap.b.Check(Or(LessEqual(shape.token, 1), is_same),
               "an earlier call left the state at another size. Reset it "
               "before changing sizes.");
  return Select(shape.token, And(Equal(shape.token, 1), is_same),
                Equals(heap, Tuple({Int{0}}), other));
}

Expr Equals(Heap& heap, const Object& a, const Object& b, int depth) {
  if (const auto* maybe = a.As<Maybe>();
      maybe && !maybe->starts_as_none && maybe->value->Is<List>())
    return EqualsLazyShape(heap, *maybe, Resolve(heap, b));
  if (a.Is<Maybe>()) return Equals(heap, Resolve(heap, a), b, depth + 1);
  if (b.Is<Maybe>()) return Equals(heap, b, a, depth + 1);
  if (depth > kMaxNesting) heap.b.Refuse("a list contains itself");
  if (!heap.Spend()) return 0;
  if (a.IsNumber() || a.IsTensor())
    return ToCondition(heap, CallOperator(heap, "eq", {{a}, {b}}));
  if (!a.Is<List>() && !a.Is<Tuple>()) return Identical(a, b);
  const Objects left = KnownItems(heap, a);
  const Objects right = KnownItems(heap, b);
  Expr equal = left.size() == right.size();
  for (size_t index = 0; index < left.size() && equal != 0; ++index)
    equal = And(equal, Equals(heap, left[index], right[index], depth + 1));
  return equal;
}

// ---- Lists ----

Object Contains(Call& call) {
  Builder& b = call.b;
  if (call.heap.Items(call.Get(0)).has_stacked) {
    const Value matches = b.Map(
        Function::kEqual,
        Promote(call.heap, {call.Tensors(0, "").Stack(b, 0), call.Get(1)}));
    return Bool{NotEqual(b.ToExpr(Sum(b, b.Cast(matches, DType::kI64), {0},
                                      /*keep_axes=*/false)),
                         0)};
  }
  Expr found = 0;
  for (const Object& item : call.ItemsAt(0, ""))
    found = Or(found, Equals(call.heap, item, call.Get(1)));
  return Bool{found};
}

Objects ItemsOf(Call& call, int position) {
  return *call.heap.Items(call.Get(position)).items;
}

Objects Concatenated(Call& call) {
  Objects items = ItemsOf(call, 0);
  for (Object& item : ItemsOf(call, 1)) items.push_back(std::move(item));
  return items;
}

// Gives the list or dict in argument 0 these items, and returns it.
Object Store(Call& call, Objects items) {
  Object self = call.Get(0);
  call.heap.SetItems(
      self.Is<List>() ? self.As<List>()->items : self.As<Dict>()->items,
      std::move(items));
  return self;
}

Object NewList(Call& call, Objects items) {
  return List{call.heap.New(call.heap.NewTuple(std::move(items)))};
}

Object Append(Call& call) {
  Objects items = ItemsOf(call, 0);
  items.push_back(call.Raw(1));
  return Store(call, std::move(items));
}

// A known index, counted from the front and brought within 0..size.
size_t ClampedIndex(Call& call, int position, int64_t fallback, int64_t size) {
  const int64_t index =
      call.Integer(position, "the index into a list", fallback);
  return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
}

Object Insert(Call& call) {
  // The front is known even in a list of unknown length.
  Objects items =
      call.Size(1, "") == 0 ? ItemsOf(call, 0) : call.ItemsAt(0, "");
  items.insert(items.begin() + ClampedIndex(call, 1, 0, items.size()),
               call.Raw(2));
  return Store(call, std::move(items));
}

// Replaces the indexed item with argument 2, or else removes it. Returns it.
Object Exchange(Call& call, bool replaces) {
  Objects items = call.ItemsAt(0, "");
  Object old = ItemAt(call.heap, call.Get(0), call.Size(1, "", -1));
  const size_t index = ClampedIndex(call, 1, -1, items.size());
  if (!call.b.ok()) return None();
  if (replaces) {
    items[index] = call.Raw(2);
  } else {
    items.erase(items.begin() + index);
  }
  Store(call, std::move(items));
  return old;
}

StackedItems SliceStack(Call& call, StackedItems stack, const Expr& start,
                        const Expr& end, int64_t step) {
  const Shape shape =
      ToSequence(call.heap, Tuple({stack})).pieces[0].value.shape();
  stack.tensor = call.heap.View(stack.tensor,
                                call.b.SliceSpec(shape, 0, start, end, step));
  return stack;
}

Object SliceList(Call& call) {
  const Tuple all = call.heap.Items(call.Get(0));
  const int64_t step = call.Integer(3, "step", 1);
  if (all.has_stacked) {
    const std::optional<TreeSpec> element = ElementSpec(call.heap, all[0]);
    const Expr start = call.Size(1, "start", step > 0 ? 0 : kOpenEnd);
    const Expr end = call.Size(2, "end", step > 0 ? kOpenEnd : -kOpenEnd - 1);
    const StackedItems stack =
        AsOneStack(call.heap, *all.items, element.value_or(TreeSpec()));
    return NewList(call, {SliceStack(call, stack, start, end, step)});
  }
  const int64_t size = all.size();
  const Expr start = call.Integer(1, "start", step > 0 ? 0 : kOpenEnd);
  const Expr end = call.Integer(2, "end", step > 0 ? kOpenEnd : -kOpenEnd - 1);
  const Value positions = call.b.Slice(call.b.Iota(size), 0, start, end, step);
  Objects items;
  for (const Expr& position : call.b.ToExprs(positions))
    items.push_back(ItemAt(call.heap, all, position));
  return NewList(call, std::move(items));
}

Object Reverse(Call& call) {
  Objects items = ItemsOf(call, 0);
  std::ranges::reverse(items);
  for (Object& item : items) {
    if (const auto* stack = item.As<StackedItems>())
      item = SliceStack(call, *stack, kOpenEnd, -kOpenEnd - 1, -1);
  }
  return Store(call, std::move(items));
}

Object Repeated(Call& call) {
  const Objects once = ItemsOf(call, 0);
  Objects items;
  for (int64_t left = call.Integer(1, "the number of repeats");
       left > 0 && call.heap.Spend(once.size() + 1); --left) {
    items.insert(items.end(), once.begin(), once.end());
  }
  return NewList(call, std::move(items));
}

// Combines a list's items with an operator, starting from `start`.
Lowering Folding(const char* name, const Object& start) {
  return [name, start](Call& call) {
    Object result = start;
    for (const Object& item : call.ItemsAt(0, "")) {
      result = CallOperator(
          call.heap, name,
          {{result},
           {start.Is<Bool>() ? Bool{ToCondition(call.heap, item)} : item}});
    }
    return result;
  };
}

// ---- Dicts, whose keys must be known while compiling ----

// The position of argument 1 among the keys and values, or their end.
size_t FindKey(Call& call, const Objects& items) {
  const Object key = call.Get(1);
  if (!key.Is<std::string>()) call.Integer(1, "the key of a dict");
  size_t index = 0;
  while (index < items.size() && !Identical(items[index], key)) index += 2;
  return index;
}

Object GetValue(Call& call, bool is_required) {
  const Objects items = ItemsOf(call, 0);
  const size_t index = FindKey(call, items);
  if (index < items.size()) return items[index + 1];
  return is_required
             ? Fail(call.b, "the dict has no key ",
                    call.Get(1).Is<Int>() ? absl::StrCat(call.Integer(1, ""))
                                          : call.String(1, "", ""),
                    ". If the dict is an input, describe that item with "
                    "--input DICT_KEY=DIMS.")
             : call.Raw(2);
}

Object SetValue(Call& call) {
  Objects items = ItemsOf(call, 0);
  const size_t index = FindKey(call, items);
  items.resize(std::max(items.size(), index + 2), call.Get(1));
  items[index + 1] = call.Raw(2);
  return Store(call, std::move(items));
}

Lowering Entries(const std::function<Object(const Object& key,
                                            const Object& value)>& entry) {
  return [entry](Call& call) {
    const Objects items = ItemsOf(call, 0);
    Objects entries;
    for (size_t index = 0; index + 1 < items.size(); index += 2)
      entries.push_back(entry(items[index], items[index + 1]));
    return NewList(call, std::move(entries));
  };
}

}  // namespace

Object AreEqual(Call& call) {
  return Bool{Equals(call.heap, call.Raw(0), call.Raw(1))};
}
Object AreUnequal(Call& call) {
  return Bool{Not(Equals(call.heap, call.Raw(0), call.Raw(1)))};
}

OperatorTable ForTuples() {
  return {
      {"__contains__", Contains},
      {"__getitem__",
       [](Call& call) {
         return ItemAt(call.heap, call.Get(0), call.Size(1, ""));
       }},
      {"eq", AreEqual},
      {"len", [](Call& call) { return Int{LengthOf(call.heap, call.Get(0))}; }},
      {"list", [](Call& call) { return NewList(call, ItemsOf(call, 0)); }},
      {"ne", AreUnequal},
  };
}

OperatorTable ForLists() {
  OperatorTable table = ForTuples();
  table["_set_item"] = With(Exchange, /*replaces=*/true);
  table["add"] = [](Call& call) { return NewList(call, Concatenated(call)); };
  table["add_"] = table["extend"] = [](Call& call) {
    return Store(call, Concatenated(call));
  };
  table["all"] = Folding("__and__", Bool{1});
  table["any"] = Folding("__or__", Bool{0});
  table["append"] = Append;
  table["clear"] = [](Call& call) { return Store(call, {}); };
  table["copy"] = table["list"];
  table["insert"] = Insert;
  table["list_with_default"] = [](Call& call) { return call.Get(0); };
  table["mul"] = Repeated;
  table["pop"] = table["Delete"] = With(Exchange, /*replaces=*/false);
  table["reverse"] = Reverse;
  table["slice"] = SliceList;
  table["sum"] = Folding("add", Int{0});
  return table;
}

OperatorTable ForDicts() {
  return {
      {"__contains__",
       [](Call& call) {
         return Bool{FindKey(call, ItemsOf(call, 0)) < ItemsOf(call, 0).size()};
       }},
      {"__getitem__", With(GetValue, /*is_required=*/true)},
      {"_set_item", SetValue},
      {"get", With(GetValue, /*is_required=*/false)},
      {"items", Entries([](const Object& key, const Object& value) {
         return Tuple({key, value});
       })},
      {"keys", Entries([](const Object& key, const Object&) { return key; })},
      {"len", [](Call& call) { return Int{ItemsOf(call, 0).size() / 2}; }},
      {"values",
       Entries([](const Object&, const Object& value) { return value; })},
  };
}

}  // namespace rnnvm::compiler::torch::script
