#include "compiler/import/pytorch/ops/call.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/pytorch/eval/lists.h"
#include "compiler/import/pytorch/eval/stored_tensor.h"

namespace rnnvm::compiler::torch {
namespace {

// These choose where and how a tensor is stored, which is ours to decide.
bool ConcernsStorage(const std::string& name) {
  return name == "device" || name == "layout" || name == "memory_format" ||
         name == "non_blocking" || name == "pin_memory" ||
         name == "requires_grad";
}

int Category(DType dtype) {
  return dtype == DType::kBool ? 0 : IsFloat(dtype) ? 2 : 1;
}

DType Wider(DType a, DType b) {
  if (Category(a) != Category(b)) return Category(a) > Category(b) ? a : b;
  // Neither of the two one-byte types holds the other.
  if (a != b && SizeOf(a) == SizeOf(b)) return DType::kI16;
  return SizeOf(a) > SizeOf(b) ? a : b;
}

}  // namespace

Call::Call(Heap& memory, Arguments arguments)
    : heap(memory),
      b(memory.b),
      arguments_(std::move(arguments)),
      read_(arguments_.size()) {}

Object Call::Raw(int position, const char* name) {
  int found =
      position >= 0 && position < count() && arguments_[position].is_positional
          ? position
          : -1;
  for (int index = 0; index < count() && *name != '\0'; ++index) {
    if (arguments_[index].name == name) found = index;
  }
  if (found < 0) return None();
  read_[found] = true;
  return arguments_[found].object;
}

void Call::IgnoreFrom(int position) {
  for (int index = position; index < count(); ++index) read_[index] = true;
}

Tensor Call::Self() {
  const Object self = Get(0);
  if (self.Is<Tensor>()) return heap.Current(*self.As<Tensor>());
  const Tensor copy = heap.NewTensor(ToValue(heap, self));
  heap.MayAlias(copy, {self});
  return copy;
}

Sequence Call::Tensors(int position, const char* name) {
  return ToSequence(heap, Get(position, name));
}

Objects Call::ItemsAt(int position, const char* name) {
  return KnownItems(heap, Get(position, name));
}

Expr Call::Size(int position, const char* name,
                const std::optional<Expr>& fallback) {
  return fallback && !Has(position, name) ? *fallback
                                          : ToExpr(heap, Get(position, name));
}

int64_t Call::Integer(int position, const char* name,
                      std::optional<int64_t> fallback) {
  return fallback && !Has(position, name)
             ? *fallback
             : ToKnownInt(heap, Get(position, name), name);
}

double Call::Number(int position, const char* name,
                    std::optional<double> fallback) {
  return fallback && !Has(position, name)
             ? *fallback
             : ToKnownReal(heap, Get(position, name), name);
}

std::string Call::String(int position, const char* name,
                         const std::string& fallback) {
  const Object object = Get(position, name);
  if (const auto* text = object.As<std::string>()) return *text;
  if (!object.Is<None>()) heap.Mismatch(object, "a string");
  return fallback;
}

int Call::Axis(int position, const char* name, int rank,
               std::optional<int64_t> fallback) {
  return b.Axis(Integer(position, name, fallback), std::max(rank, 1));
}

Shape Call::Sizes(int position, const char* name) {
  const Object object = Get(position, name);
  if (object.Is<None>()) return {};
  if (object.IsNumber()) return {ToExpr(heap, object)};
  if (object.IsTensor()) return b.ToExprs(ToValue(heap, object));
  Shape sizes;
  for (const Object& item : ItemsAt(position, name))
    sizes.push_back(ToExpr(heap, item));
  return sizes;
}

std::vector<int64_t> Call::Integers(int position, const char* name) {
  std::vector<int64_t> integers;
  for (const Expr& size : Sizes(position, name))
    integers.push_back(ToKnownInt(heap, Int{size}, name));
  return integers;
}

std::vector<int64_t> Call::PerAxis(int position, const char* name, int count,
                                   std::vector<int64_t> fallback) {
  std::vector<int64_t> list = Integers(position, name);
  if (list.empty()) list = std::move(fallback);
  if (list.size() != 1)
    b.CheckEqual(list.size(), count, absl::StrCat("the length of ", name));
  list.resize(std::max(count, 0), list.empty() ? 1 : int64_t{list[0]});
  return list;
}

std::vector<int> Call::Axes(int position, const char* name, int rank) {
  const std::vector<int64_t> given = Integers(position, name);
  return given.empty() || rank == 0 ? AxesBetween(0, rank)
                                    : NormalizeAxes(b, given, rank);
}

DType Call::Type(int position, DType fallback) {
  if (!Has(position, "dtype")) return fallback;
  if (const auto dtype = DTypeOf(Integer(position, "dtype"))) return *dtype;
  Refuse(b, "the type ", ScalarTypeName(Integer(position, "dtype")),
         " is not supported. Use torch.float32 or torch.int64.");
  return fallback;
}

void Call::RefuseUnread() {
  for (int index = 0; index < count(); ++index) {
    const Argument& argument = arguments_[index];
    if (read_[index] || argument.object.Is<None>() ||
        ConcernsStorage(argument.name))
      continue;
    Refuse(b, "argument ",
           argument.name.empty() ? absl::StrCat(index) : argument.name,
           " is not supported here. Write the call without it.");
  }
}

bool IsPythonNumber(const Object& object) {
  return object.IsNumber() ||
         (object.Is<Tensor>() && object.As<Tensor>()->is_python_number);
}

DType DefaultType(const Object& object, Value value) {
  return IsPythonNumber(object) && value.is_float() ? DType::kF32
                                                    : value.dtype();
}

Values Promote(Heap& heap, const Objects& operands, bool to_float) {
  // Tensors with axes outrank those without, which outrank Python numbers. A
  // lower tier counts only if it is of a higher category.
  std::array<std::optional<DType>, 3> tiers;
  Values values;
  for (const Object& operand : operands) {
    const Value value = values.emplace_back(ToValue(heap, operand));
    std::optional<DType>& tier = tiers[IsPythonNumber(operand) ? 2
                                       : value.rank() == 0     ? 1
                                                               : 0];
    const DType dtype = DefaultType(operand, value);
    tier = Wider(tier.value_or(dtype), dtype);
  }
  std::optional<DType> common;
  for (const auto& tier : tiers) {
    if (tier && (!common || Category(*tier) > Category(*common))) common = tier;
  }
  if (to_float && common && !IsFloat(*common)) common = DType::kF32;
  for (size_t k = 0; k < values.size(); ++k) {
    // A Python number is not rounded to float16.
    const bool is_exact = IsPythonNumber(operands[k]) && *common == DType::kF16;
    const auto known = is_exact ? heap.b.Cast(values[k], DType::kF32).AsFloats()
                                : std::nullopt;
    values[k] = known ? heap.b.Scalar(known->front(), *common)
                      : heap.b.Cast(values[k], *common);
  }
  return values;
}

}  // namespace rnnvm::compiler::torch
