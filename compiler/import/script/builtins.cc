#include "compiler/import/script/builtins.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/import/aten/operators.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/torch/form.h"
#include "compiler/import/torch/lists.h"

namespace rnnvm::compiler::torch::script {
namespace {

// Of a string, so that formatting one into itself cannot fill the memory.
constexpr size_t kMaxTextLength = 4096;

std::string ToText(Heap& heap, const Object& object, int depth = 0) {
  if (const auto* text = object.As<std::string>()) return *text;
  if (const auto* number = object.As<Int>()) return number->value.ToString();
  if (const auto* real = object.As<Real>(); real && !real->computed)
    return absl::StrCat(real->known);
  if (depth > 0 || (!object.Is<List>() && !object.Is<Tuple>()))
    return KindOf(object);
  const Tuple items = heap.Items(object);
  std::vector<std::string> texts;
  for (const Object& item : *items.items)
    texts.push_back(ToText(heap, item, depth + 1));
  return absl::StrCat("[", absl::StrJoin(texts, ", "), "]")
      .substr(0, kMaxTextLength);
}

Object Format(Call& call) {
  std::string text;
  int next = 0;
  for (const auto piece : absl::StrSplit(call.String(0, "", ""), "{}")) {
    absl::StrAppend(&text, next > 0 ? ToText(call.heap, call.Raw(next)) : "",
                    piece);
    if (text.size() > kMaxTextLength) break;
    ++next;
  }
  return text.substr(0, kMaxTextLength);
}

Expr Equals(Heap& heap, const Object& a, const Object& b, int depth = 0) {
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

Expr IsSame(Call& call) {
  const Object a = call.Raw(0);
  const Object b = call.Raw(1);
  for (const Object* side : {&a, &b}) {
    if (side->Is<Poison>()) call.heap.Mismatch(*side, "a value");
  }
  const Maybe* maybe = a.Is<None>()   ? b.As<Maybe>()
                       : b.Is<None>() ? a.As<Maybe>()
                                      : nullptr;
  return maybe && maybe->starts_as_none ? Not(maybe->token)
                                        : Expr(Identical(a, b));
}

// ---- Lists ----

Object Contains(Call& call) {
  Builder& b = call.b;
  if (call.heap.Items(call.Get(0)).has_runs) {
    const Value matches = b.Map(
        Function::kEqual, {call.Tensors(0, "").Stack(b, 0), call.TensorAt(1)});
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

Object SliceList(Call& call) {
  const Tuple all = call.heap.Items(call.Get(0));
  const int64_t step = call.Integer(3, "step", 1);
  if (all.has_runs) {
    const std::optional<Form> element = ElementForm(call.heap, all[0]);
    const Expr start = call.Size(1, "start", step > 0 ? 0 : kOpenEnd);
    const Expr end = call.Size(2, "end", step > 0 ? kOpenEnd : -kOpenEnd - 1);
    return NewList(call, {Run{call.b.Slice(call.Tensors(0, "").Stack(call.b, 0),
                                           0, start, end, step),
                              element.value_or(Form()).leaf}});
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
  std::reverse(items.begin(), items.end());
  for (Object& item : items) {
    if (const auto* run = item.As<Run>())
      item = Run{
          call.b.Flip(ToSequence(call.heap, Tuple({item})).pieces[0].value, 0),
          run->element};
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

Object TensorToList(Heap& heap, Value x) {
  if (x.rank() == 0) return ToNumber(heap, x);
  if (x.rank() == 1)
    return heap.NewList({Run{x, x.is_float()                ? Leaf::kReal
                                : x.dtype() == DType::kBool ? Leaf::kBool
                                                            : Leaf::kInt}});
  Objects rows;
  for (const Object& row : KnownItems(heap, Tuple({Run{x}})))
    rows.push_back(TensorToList(heap, ToValue(heap, row)));
  return heap.NewList(std::move(rows));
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
  return is_required ? call.b.Fail(absl::StrCat("the dict has no key ",
                                                ToText(call.heap, call.Get(1))))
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

// ---- The tables, by what the first argument is ----

OperatorTable ForAnything() {
  const auto as_operator = [](const char* name) {
    return [name](Call& call) {
      return CallOperator(call.heap, name, {{call.Raw(0)}});
    };
  };
  const auto unwrap = [](Call& call) { return call.Get(0); };
  return {
      {"RaiseException",
       [](Call& call) {
         return call.b.Fail("the model raises an error: " +
                            ToText(call.heap, call.Raw(0)));
       }},
      {"__derive_index",
       [](Call& call) {
         return Int{call.Size(1, "") + call.Size(0, "") * call.Size(2, "")};
       }},
      {"__is__", [](Call& call) { return Bool{IsSame(call)}; }},
      {"__isnot__", [](Call& call) { return Bool{Not(IsSame(call))}; }},
      {"__range_length",
       [](Call& call) {
         return Int{Max(
             -FloorDiv(call.Size(0, "") - call.Size(1, ""), call.Size(2, "")),
             0)};
       }},
      {"_unwrap_optional", unwrap},
      {"bool", as_operator("Bool")},
      {"dict",
       [](Call& call) {
         return call.Has(0)
                    ? call.b.Refuse("dict() with items is not supported")
                    : Object(Dict{call.heap.New(Tuple())});
       }},
      {"float", as_operator("Float")},
      {"int", as_operator("Int")},
      {"print", [](Call&) { return None(); }},
      {"str", [](Call& call) { return ToText(call.heap, call.Get(0)); }},
      {"tolist",
       [](Call& call) { return TensorToList(call.heap, call.Input()); }},
      {"unchecked_unwrap_optional", unwrap},
  };
}

Object AreEqual(Call& call) {
  return Bool{Equals(call.heap, call.Get(0), call.Get(1))};
}
Object AreUnequal(Call& call) {
  return Bool{Not(Equals(call.heap, call.Get(0), call.Get(1)))};
}

OperatorTable ForStrings() {
  return {
      {"add",
       [](Call& call) {
         return (call.String(0, "", "") + call.String(1, "", ""))
             .substr(0, kMaxTextLength);
       }},
      {"eq", AreEqual},
      {"float",
       [](Call& call) -> Object {
         if (double number = 0;
             absl::SimpleAtod(call.String(0, "", ""), &number))
           return Real{number};
         return call.b.Fail("the string is not a number");
       }},
      {"format", Format},
      {"len", [](Call& call) { return Int{call.String(0, "", "").size()}; }},
      {"ne", AreUnequal},
      {"type", [](Call& call) { return call.Get(0); }},  // Of a device.
  };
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
  table["_set_item"] = [](Call& call) {
    return Exchange(call, /*replaces=*/true);
  };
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
  table["pop"] = table["Delete"] = [](Call& call) {
    return Exchange(call, /*replaces=*/false);
  };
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
      {"__getitem__",
       [](Call& call) { return GetValue(call, /*is_required=*/true); }},
      {"_set_item", SetValue},
      {"get", [](Call& call) { return GetValue(call, /*is_required=*/false); }},
      {"items", Entries([](const Object& key, const Object& value) {
         return Tuple({key, value});
       })},
      {"keys", Entries([](const Object& key, const Object&) { return key; })},
      {"len", [](Call& call) { return Int{ItemsOf(call, 0).size() / 2}; }},
      {"values",
       Entries([](const Object&, const Object& value) { return value; })},
  };
}

const Lowering* FindBuiltin(const std::string& name, const Object& first) {
  static const auto* const tables = new std::array{
      ForAnything(), ForStrings(), ForTuples(), ForLists(), ForDicts()};
  const Object& kind = first.Is<Maybe>() ? *first.As<Maybe>()->value : first;
  const size_t own = kind.Is<std::string>() ? 1
                     : kind.Is<Tuple>()     ? 2
                     : kind.Is<List>()      ? 3
                     : kind.Is<Dict>()      ? 4
                                            : 0;
  for (const size_t index : {own, size_t{0}}) {
    if (const auto found = (*tables)[index].find(name);
        found != (*tables)[index].end())
      return &found->second;
  }
  return nullptr;
}

}  // namespace

Object CallBuiltin(Heap& heap, const std::string& name, Arguments arguments) {
  if (!heap.b.ok()) return None();
  const Object first = arguments.empty() ? None() : arguments[0].object;
  if (first.Is<Poison>()) return heap.Mismatch(first, "a value");
  const Lowering* builtin = FindBuiltin(name, first);
  if (builtin == nullptr) return CallOperator(heap, name, std::move(arguments));
  Call call(heap, std::move(arguments));
  return (*builtin)(call);
}

}  // namespace rnnvm::compiler::torch::script
