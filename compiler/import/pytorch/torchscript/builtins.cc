#include "compiler/import/pytorch/torchscript/builtins.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/import/pytorch/eval/lists.h"

namespace rnnvm::compiler::torch::script {
namespace {

// The longest string, so that repeated formatting cannot exhaust memory.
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

Expr IsSame(Call& call) {
  const Object a = call.Raw(0);
  const Object b = call.Raw(1);
  for (const Object* side : {&a, &b}) {
    if (side->Is<Poison>()) call.heap.Mismatch(*side, "a value");
  }
  const Maybe* maybe = a.Is<None>()   ? b.As<Maybe>()
                       : b.Is<None>() ? a.As<Maybe>()
                                      : nullptr;
  if (maybe && maybe->starts_as_none) return Not(maybe->token);
  if (!a.Is<Tensor>() || !b.Is<Tensor>()) return Identical(a, b);
  const Tensor x = call.heap.Current(*a.As<Tensor>());
  const Tensor y = call.heap.Current(*b.As<Tensor>());
  const std::set<HeapSlot> origins = call.heap.aliases.Origins(x.storage);
  if (x.storage != y.storage &&
      std::ranges::any_of(
          call.heap.aliases.Origins(y.storage),
          [&](HeapSlot slot) { return origins.contains(slot); })) {
    call.heap.Unknown(
        "whether these two are one tensor cannot be known while compiling. "
        "Keep that in a bool.");
  }
  return x.identity == y.identity;
}

Object TensorToList(Heap& heap, Value x) {
  if (x.rank() == 0) return ToNumber(heap, x);
  if (x.rank() == 1)
    return heap.NewList({StackedItems{heap.NewTensor(x), NumberLeaf(x)}});
  Objects rows;
  for (const Object& row :
       KnownItems(heap, Tuple({StackedItems{heap.NewTensor(x)}})))
    rows.push_back(TensorToList(heap, ToValue(heap, row)));
  return heap.NewList(std::move(rows));
}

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
      {"fork", unwrap},  // Its function has been run in place.
      {"int", as_operator("Int")},
      {"print", [](Call&) { return None(); }},
      {"str", [](Call& call) { return ToText(call.heap, call.Get(0)); }},
      {"tolist",
       [](Call& call) { return TensorToList(call.heap, call.Input()); }},
      {"unchecked_unwrap_optional", unwrap},
  };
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
      {"type", [](Call& call) { return call.Get(0); }},  // device.type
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
  if (const auto* poison = first.As<Poison>(); poison && !poison->is_deferred)
    return heap.Mismatch(first, "a value");
  const Lowering* builtin = FindBuiltin(name, first);
  if (builtin == nullptr) return CallOperator(heap, name, std::move(arguments));
  Call call(heap, std::move(arguments));
  return (*builtin)(call);
}

}  // namespace rnnvm::compiler::torch::script
