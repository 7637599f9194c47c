#include "compiler/import/pytorch/torchscript/parameters.h"

#include <cstdint>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/pytorch/torchscript/types.h"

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
    makers_.push_back(Declare(parameter.name, parameter.type,
                              ExampleItem(examples, index - 1),
                              parameter.fallback.has_value(), 0));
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

ForwardParameters::Maker ForwardParameters::Declare(const std::string& name,
                                                    const Expression& type,
                                                    const Pickled* example,
                                                    bool is_optional,
                                                    int depth) {
  const auto left_out = [](const Values&) { return std::nullopt; };
  if (depth > kMaxNesting) heap_.b.Refuse("its type contains itself");
  if (!heap_.Spend()) return left_out;
  const std::string kind = TypeName(type);
  const std::map<std::string, DType> numbers = {
      {"int", DType::kI64}, {"float", DType::kF64}, {"bool", DType::kBool}};
  if (kind == "Tensor")
    return DeclareLeaf({.name = name, .is_optional = is_optional}, example);
  if (numbers.contains(kind))
    return DeclareLeaf({.name = name,
                        .dtype = numbers.at(kind),
                        .is_number = true,
                        .is_optional = is_optional},
                       nullptr);
  if (kind.starts_with("__torch__."))
    return DeclareNamedTuple(name, kind, example, is_optional, depth + 1);
  if (type.kind == Expression::Kind::kSubscript && type.operands.size() > 1) {
    if (kind == "Optional")
      return Declare(name, type.operands[1], example, /*is_optional=*/true,
                     depth + 1);
    if (kind == "List")
      return DeclareList(name, type.operands[1], example, is_optional,
                         depth + 1);
    if (kind == "Tuple")
      return DeclareItems(name,
                          {type.operands.begin() + 1, type.operands.end()},
                          example, is_optional, depth + 1);
  }
  if (!is_optional)
    heap_.b.Refuse(absl::StrCat("the type ", kind,
                                " cannot be an input. Wrap the model in a "
                                "module that takes tensors and numbers."));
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
    const std::string& name, const std::vector<Expression>& types,
    const Pickled* example, bool is_optional, int depth) {
  std::vector<Maker> makers;
  for (size_t index = 0; index < types.size(); ++index) {
    makers.push_back(Declare(absl::StrCat(name, "_", index), types[index],
                             ExampleItem(example, index), is_optional, depth));
  }
  return [makers, is_optional](const Values& values) -> std::optional<Object> {
    Objects items;
    bool any_given = false;
    for (const Maker& maker : makers) {
      const std::optional<Object> item = maker(values);
      any_given |= item.has_value();
      items.push_back(item.value_or(None()));
    }
    if (is_optional && !any_given) return std::nullopt;
    return Tuple(std::move(items));
  };
}

// Without an example, the list has as many items as the flags describe.
ForwardParameters::Maker ForwardParameters::DeclareList(
    const std::string& name, const Expression& item_type,
    const Pickled* example, bool is_optional, int depth) {
  const std::vector<Expression> types(
      example ? example->items.size() : flag_count_, item_type);
  const Maker all =
      DeclareItems(name, types, example, /*is_optional=*/true, depth);
  return [this, all, name,
          is_optional](const Values& values) -> std::optional<Object> {
    const std::optional<Object> tuple = all(values);
    if (!tuple && is_optional) return std::nullopt;
    if (!tuple)
      return heap_.b.Refuse(absl::StrCat(
          "input '", name, "' is a list. Describe each item, with --input ",
          name, "_0=DIMS and so on."));
    Objects items = *heap_.Items(*tuple).items;
    while (items.back().Is<None>()) items.pop_back();
    return heap_.NewList(std::move(items));
  };
}

ForwardParameters::Maker ForwardParameters::DeclareNamedTuple(
    const std::string& name, const std::string& class_name,
    const Pickled* example, bool is_optional, int depth) {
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
  return [this, class_line,
          items = DeclareItems(name, types, example, is_optional, depth)](
             const Values& values) -> std::optional<Object> {
    const std::optional<Object> tuple = items(values);
    if (!tuple) return std::nullopt;
    return interpreter_.NewNamedTuple(*class_line, *heap_.Items(*tuple).items);
  };
}

}  // namespace rnnvm::compiler::torch::script
