#include "compiler/import/pytorch/torchscript/parameters.h"

#include <cstdint>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/pytorch/torchscript/builtins.h"

namespace rnnvm::compiler::torch::script {
namespace {

const Pickled* ExampleItem(const Pickled* example, size_t index) {
  return example != nullptr && index < example->items.size()
             ? example->items[index]
             : nullptr;
}

}  // namespace

ForwardParameters::ForwardParameters(Heap& heap, Interpreter& interpreter,
                                     const Definition& forward,
                                     const Pickled* examples, size_t flag_count)
    : heap_(heap),
      interpreter_(interpreter),
      forward_(forward),
      flag_count_(flag_count) {
  for (size_t index = 1; index < forward.parameters.size(); ++index) {
    const Parameter& parameter = forward.parameters[index];
    heap.b.SetSource(absl::StrCat("input '", parameter.name, "'"));
    makers_.push_back(Declare({parameter.name, ExampleItem(examples, index - 1),
                               parameter.fallback.has_value()},
                              parameter.type));
  }
}

Arguments ForwardParameters::MakeArguments(const Values& values) const {
  Arguments arguments;
  for (size_t index = 0; index < makers_.size(); ++index) {
    const Parameter& parameter = forward_.parameters[index + 1];
    const std::optional<Object> object = makers_[index](values);
    if (object || !parameter.fallback)
      arguments.push_back(
          {object.value_or(None()), parameter.name, /*is_positional=*/false});
  }
  return arguments;
}

ForwardParameters::Maker ForwardParameters::Declare(Site site,
                                                    const Expression& type) {
  const auto left_out = [](const Values&) { return std::nullopt; };
  if (site.depth++ > kMaxNesting) heap_.b.Refuse("its type contains itself");
  if (!heap_.Spend()) return left_out;
  const std::string kind = TypeName(type);
  const std::map<std::string, DType> numbers = {
      {"int", DType::kI64}, {"float", DType::kF64}, {"bool", DType::kBool}};
  DeclaredInput input = {.name = site.name, .is_optional = site.is_optional};
  if (kind == "Tensor") return DeclareLeaf(input, site.example);
  if (numbers.contains(kind)) {
    input.dtype = numbers.at(kind);
    input.is_number = true;
    return DeclareLeaf(input, nullptr);
  }
  if (kind.starts_with("__torch__.")) return DeclareNamedTuple(site, kind);
  if (type.kind == Expression::Kind::kSubscript && type.operands.size() > 1) {
    site.is_optional |= kind == "Optional";
    if (kind == "Optional") return Declare(site, type.operands[1]);
    if (kind == "List") return DeclareList(site, type.operands[1]);
    if (kind == "Tuple")
      return DeclareItems(site,
                          {type.operands.begin() + 1, type.operands.end()});
  }
  if (!site.is_optional)
    Refuse(heap_.b, "the type ", kind,
           " cannot be an input. Wrap the model in a "
           "module that takes tensors and numbers.");
  return left_out;
}

ForwardParameters::Maker ForwardParameters::DeclareLeaf(
    DeclaredInput input, const Pickled* example) {
  if (input.is_number && !input.is_optional) input.shape.emplace();
  if (example != nullptr && example->kind == Pickled::Kind::kTensor) {
    input.dtype = DTypeOf(example->tensor.scalar_type);
    input.shape.emplace();
    for (const int64_t size : example->tensor.sizes)
      input.shape->push_back({size});
  }
  inputs_.push_back(std::move(input));
  return [this, index = inputs_.size() -
                        1](const Values& values) -> std::optional<Object> {
    if (!values[index]) return std::nullopt;
    const Value value = heap_.b.Cast(
        values[index], inputs_[index].dtype.value_or(values[index].dtype()));
    return inputs_[index].is_number ? ToNumber(heap_, value)
                                    : heap_.NewTensor(value);
  };
}

ForwardParameters::Maker ForwardParameters::DeclareItems(
    Site site, const std::vector<Expression>& types) {
  std::vector<Maker> makers;
  for (size_t index = 0; index < types.size(); ++index) {
    const Site item = {absl::StrCat(site.name, "_", index),
                       ExampleItem(site.example, index), site.is_optional,
                       site.depth};
    makers.push_back(Declare(item, types[index]));
  }
  return [makers, site](const Values& values) -> std::optional<Object> {
    Objects items;
    bool any_given = false;
    for (const Maker& maker : makers) {
      const std::optional<Object> item = maker(values);
      any_given |= item.has_value();
      items.push_back(item.value_or(None()));
    }
    if (site.is_optional && !any_given) return std::nullopt;
    return Tuple(std::move(items));
  };
}

// Without an example, the list has as many items as the flags describe.
ForwardParameters::Maker ForwardParameters::DeclareList(
    Site site, const Expression& item_type) {
  const std::vector<Expression> types(
      site.example ? site.example->items.size() : flag_count_, item_type);
  const bool is_optional = std::exchange(site.is_optional, true);
  const Maker all = DeclareItems(site, types);
  return [this, all, name = site.name,
          is_optional](const Values& values) -> std::optional<Object> {
    const std::optional<Object> tuple = all(values);
    if (!tuple && is_optional) return std::nullopt;
    if (!tuple)
      return Refuse(heap_.b, "input '", name,
                    "' is a list. Describe each item, with --input ", name,
                    "_0=DIMS and so on.");
    Objects items = *heap_.Items(*tuple).items;
    while (items.back().Is<None>()) items.pop_back();
    return heap_.NewList(std::move(items));
  };
}

ForwardParameters::Maker ForwardParameters::DeclareNamedTuple(
    Site site, const std::string& class_name) {
  const Line* class_line = interpreter_.FindGlobal(class_name);
  std::vector<Expression> types;
  if (class_line != nullptr && Library::IsNamedTuple(*class_line)) {
    for (const Line& field : class_line->children)
      types.push_back(ParseField(field).value_or(Parameter()).type);
  } else {
    heap_.b.Refuse(
        "an object cannot be an input. Wrap the model in a module that takes "
        "tensors and numbers.");
  }
  return [this, class_line, items = DeclareItems(site, types)](
             const Values& values) -> std::optional<Object> {
    const std::optional<Object> tuple = items(values);
    if (!tuple) return std::nullopt;
    return interpreter_.NewNamedTuple(*class_line, *heap_.Items(*tuple).items);
  };
}

}  // namespace rnnvm::compiler::torch::script
