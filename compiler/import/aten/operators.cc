#include "compiler/import/aten/operators.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/import/aten/numbers.h"

namespace rnnvm::compiler::torch {
namespace {

enum class Spelling : uint8_t { kPlain, kInPlace, kCopy };

struct Match {
  const Lowering* lowering = nullptr;
  Spelling spelling = Spelling::kPlain;
};

Match Find(const std::string& name) {
  const auto without = [&](std::string_view suffix) -> const Lowering* {
    if (!name.ends_with(suffix)) return nullptr;
    const auto found =
        Operators().find(name.substr(0, name.size() - suffix.size()));
    return found == Operators().end() ? nullptr : &found->second;
  };
  if (const Lowering* lowering = without("")) return {lowering};
  if (const Lowering* lowering = without("_"))
    return {lowering, Spelling::kInPlace};
  return {without("_copy"), Spelling::kCopy};
}

Object WriteBack(Call& call, const Object& result) {
  Heap& heap = call.heap;
  const Tensor self = call.Self();
  const auto* alias = result.As<Tensor>();
  if (alias == nullptr || alias->storage != self.storage)
    return heap.Write(self, ToValue(heap, result));
  if (Identical(result, self)) return self;
  // Such as unsqueeze_, which changes the tensor's own shape.
  if (self.steps)
    return heap.b.Refuse(
        "the shape of a view cannot be changed in place. Use the method "
        "without the underscore.");
  heap.Set(self.storage, heap.Read(*alias));
  return self;
}

// Whether the operator treats the two parts of a complex tensor alike.
bool OnlyRearranges(const std::string& name) {
  constexpr std::array<std::string_view, 16> kNames = {
      "alias",    "clone",     "contiguous", "detach", "dim",   "flatten",
      "permute",  "reshape",   "select",     "size",   "slice", "squeeze",
      "sym_size", "transpose", "unsqueeze",  "view"};
  return std::find(kNames.begin(), kNames.end(), name) != kNames.end();
}

Object CallOnParts(Heap& heap, const std::string& name, Arguments arguments) {
  const Complex whole = *arguments[0].object.As<Complex>();
  arguments[0].object = heap.NewTensor(whole.real);
  Object real = CallOperator(heap, name, arguments);
  if (!real.IsTensor()) return real;
  arguments[0].object = heap.NewTensor(whole.imaginary);
  return Complex{ToValue(heap, real),
                 ToValue(heap, CallOperator(heap, name, arguments))};
}

Object Detached(Heap& heap, const Object& result) {
  if (!result.Is<List>()) return heap.NewTensor(ToValue(heap, result));
  Objects items = *heap.Items(result).items;
  for (Object& item : items) {
    if (item.Is<Tensor>()) item = Detached(heap, item);
  }
  return heap.NewList(std::move(items));
}

}  // namespace

std::vector<std::pair<const char*, void (*)(OperatorTable&)>> Families() {
  return {
      {"Recurrent layers", AddRecurrentOperators},
      {"Products and normalisations", AddLayerOperators},
      {"Convolution, pooling and resizing", AddSpatialOperators},
      {"Fourier transforms and complex parts", AddSpectralOperators},
      {"Activations", AddActivationOperators},
      {"Arithmetic and logic", AddArithmeticOperators},
      {"Reductions", AddReductionOperators},
      {"Views", AddViewOperators},
      {"New tensors and copies", AddCreationOperators},
      {"Indexing", AddIndexingOperators},
      {"Sizes and conversions", AddPropertyOperators},
  };
}

const OperatorTable& Operators() {
  static const OperatorTable* const table = [] {
    auto* all = new OperatorTable;
    for (const auto& [title, add] : Families()) add(*all);
    return all;
  }();
  return *table;
}

bool IsOperator(const std::string& name) {
  return Find(name).lowering != nullptr || IsNumberOperator(name);
}

Object CallOperator(Heap& heap, const std::string& name, Arguments arguments) {
  if (!heap.Spend()) return None();
  if (const std::optional<Object> number = ComputeNumber(heap, name, arguments))
    return *number;
  if (!arguments.empty() && arguments[0].object.Is<Complex>() &&
      OnlyRearranges(name))
    return CallOnParts(heap, name, std::move(arguments));
  const Match match = Find(name);
  if (match.lowering == nullptr)
    return heap.b.Refuse(UnsupportedMessage({name}));
  const bool only_numbers =
      !arguments.empty() &&
      std::all_of(arguments.begin(), arguments.end(),
                  [](const Argument& a) { return a.object.IsNumber(); });
  Call call(heap, std::move(arguments));
  const Object result = (*match.lowering)(call);
  if (heap.b.ok()) call.RefuseUnread();
  if (!heap.b.ok()) return None();
  // Floats that are known only while running borrow the tensors' lowerings.
  if (only_numbers && IsNumberOperator(name))
    return ToNumber(heap, ToValue(heap, result));
  if (match.spelling == Spelling::kInPlace) return WriteBack(call, result);
  // PyTorch promises nothing about the aliasing of the unsafe_ views.
  return match.spelling == Spelling::kCopy || name.starts_with("unsafe_")
             ? Detached(heap, result)
             : heap.Adopt(result);
}

std::string UnsupportedMessage(const std::vector<std::string>& names) {
  return absl::StrCat(
      "unsupported operators: ", absl::StrJoin(names, ", "),
      ". Move this part out of the module, or try PyTorch's decompositions: "
      "torch.export.save(torch.export.export(model.eval(), "
      "example_inputs).run_decompositions(), 'model.pt2')");
}

}  // namespace rnnvm::compiler::torch
