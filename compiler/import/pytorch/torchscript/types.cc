#include "compiler/import/pytorch/torchscript/builtins.h"

#include <memory>
#include <span>

#include "compiler/import/pytorch/eval/conversions.h"
#include "compiler/import/pytorch/eval/lazy_state.h"

namespace rnnvm::compiler::torch::script {
namespace {

bool HasPlainType(const Object& object, const std::string& name) {
  if (const auto* self = object.As<std::shared_ptr<Instance>>())
    return (*self)->class_name == name;
  if (object.IsTensor()) return name == "Tensor";
  if (object.Is<None>()) return name == "NoneType";
  if (object.Is<Int>()) return name == "int" || name == "number";
  if (object.Is<Real>()) return name == "float" || name == "number";
  if (object.Is<Bool>()) return name == "bool";
  if (object.Is<std::string>()) return name == "str";
  if (object.Is<List>()) return name == "List" || name == "list";
  if (object.Is<Dict>()) return name == "Dict" || name == "dict";
  const auto* tuple = object.As<Tuple>();
  return tuple && (name == "Tuple" || name == "tuple" ||
                   (tuple->fields && name.starts_with("__torch__.")));
}

}  // namespace

std::string TypeName(const Expression& type) {
  return (type.kind == Expression::Kind::kSubscript ? type.operands[0] : type)
      .DottedName();
}

Expr HasType(Heap& heap, const Object& object, const Expression& type) {
  if (object.Is<Poison>()) heap.Mismatch(object, "a value");
  if (const auto* maybe = object.As<Maybe>()) {
    return Select(maybe->starts_as_none ? maybe->token : 1,
                  HasType(heap, *maybe->value, type),
                  HasType(heap, None(), type));
  }
  const std::string name = TypeName(type);
  const auto arguments =
      std::span(type.operands)
          .subspan(type.kind == Expression::Kind::kSubscript ? 1 : 0);
  if (type.kind == Expression::Kind::kTuple || name == "Union" ||
      name == "Optional") {
    Expr any = name == "Optional" && object.Is<None>();
    for (const Expression& choice : arguments)
      any = Or(any, HasType(heap, object, choice));
    return any;
  }
  if (!HasPlainType(object, name)) return 0;
  if (name != "List" || arguments.empty()) return 1;
  const Tuple items = heap.Items(object);
  return items.size() == 0 || items.has_stacked
             ? 1
             : HasType(heap, items[0], arguments[0]);
}

Object Convert(Heap& heap, const Object& object, const Expression& type) {
  const std::string name = TypeName(type);
  if (const auto* maybe = object.As<Maybe>();
      maybe && maybe->starts_as_none && name != "Optional")
    return Resolve(heap, object);
  if (!object.IsTensor()) return object;
  if (name == "int") return Int{ToExpr(heap, object)};
  if (name == "float")
    return FromValue(heap, ToValue(heap, object), Leaf::kReal);
  return name == "number" ? ToNumber(heap, ToValue(heap, object)) : object;
}

}  // namespace rnnvm::compiler::torch::script
