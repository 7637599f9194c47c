#include "compiler/import/pytorch/torchscript/parameters.h"

#include <algorithm>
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

// Adds each key of dict["key"] and of calls such as dict.get("key").
void CollectKeys(const Expression& expression, const std::string& dict,
                 std::vector<std::string>& keys) {
  const std::vector<Expression>& operands = expression.operands;
  const size_t first = expression.kind == Expression::Kind::kCall ? 1 : 0;
  if ((first == 1 || expression.kind == Expression::Kind::kSubscript) &&
      operands.size() > first + 1 && operands[first].DottedName() == dict) {
    if (const auto* key = operands[first + 1].literal.As<std::string>())
      keys.push_back(*key);
  }
  for (const Expression& operand : operands) CollectKeys(operand, dict, keys);
}

void CollectKeys(const std::vector<Statement>& block, const std::string& dict,
                 std::vector<std::string>& keys) {
  for (const Statement& statement : block) {
    CollectKeys(statement.value, dict, keys);
    CollectKeys(statement.body, dict, keys);
    CollectKeys(statement.otherwise, dict, keys);
  }
}

}  // namespace

ForwardParameters::ForwardParameters(Heap& heap, Interpreter& interpreter,
                                     const Definition& forward,
                                     const Pickled* examples,
                                     const std::vector<std::string>& flags)
    : heap_(heap), interpreter_(interpreter), forward_(forward), flags_(flags) {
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
    if (kind == "Dict" && TypeName(type.operands[1]) == "str")
      return DeclareDict(site, type.operands.back());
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
      site.example ? site.example->items.size() : flags_.size(), item_type);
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

// Those of the example, or else those that flags name and those that the method
// reads.
std::vector<std::string> ForwardParameters::FindKeys(const Site& site,
                                                     bool holds_tensors) const {
  std::vector<std::string> keys;
  for (size_t index = 0; ExampleItem(site.example, index) != nullptr;
       index += 2)
    keys.push_back(site.example->items[index]->text);
  if (site.example != nullptr) return keys;
  for (const std::string& flag : flags_) {
    const std::string name = flag.substr(0, flag.rfind('=') + 1);
    const auto is_of = [&](const Parameter& other) {
      return other.name.size() > site.name.size() &&
             (name == other.name + "=" || name.starts_with(other.name + "_"));
    };
    if (holds_tensors && name.starts_with(site.name + "_") &&
        std::ranges::none_of(forward_.parameters, is_of))
      keys.push_back(name.substr(site.name.size() + 1,
                                 name.size() - site.name.size() - 2));
  }
  CollectKeys(forward_.body, site.name, keys);
  std::set<std::string> seen;
  std::erase_if(
      keys, [&](const std::string& key) { return !seen.insert(key).second; });
  return keys;
}

// The dict has the items that the flags describe.
ForwardParameters::Maker ForwardParameters::DeclareDict(
    Site site, const Expression& value_type) {
  std::vector<std::pair<std::string, Maker>> makers;
  for (const std::string& key :
       FindKeys(site, TypeName(value_type) == "Tensor")) {
    const Site item = {site.name + "_" + key,
                       site.example ? site.example->Find(key) : nullptr,
                       /*is_optional=*/true, site.depth};
    makers.emplace_back(key, Declare(item, value_type));
  }
  return [this, makers, site](const Values& values) -> std::optional<Object> {
    Objects items;
    for (const auto& [key, maker] : makers) {
      if (const std::optional<Object> item = maker(values))
        items.insert(items.end(), {key, *item});
    }
    if (!items.empty()) return Dict{heap_.New(Tuple(std::move(items)))};
    if (site.is_optional) return std::nullopt;
    return Refuse(heap_.b, "input '", site.name,
                  "' is a dict. Describe each item, with --input ", site.name,
                  "_", makers.empty() ? "KEY" : makers[0].first,
                  "=DIMS and so on.");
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
