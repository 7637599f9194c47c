#include "compiler/import/pytorch/torchscript/interpreter.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/import/pytorch/eval/control_flow.h"
#include "compiler/import/pytorch/eval/lazy_state.h"
#include "compiler/import/pytorch/eval/lists.h"
#include "compiler/import/pytorch/ops/unsupported.h"
#include "compiler/import/pytorch/torchscript/builtins.h"

namespace rnnvm::compiler::torch::script {
namespace {

using Kind = Expression::Kind;

// The deepest nesting of calls, blocks and expressions together.
constexpr int kMaxDepth = 4 * kMaxNesting;

std::string LastPart(const std::string& name) {
  return name.substr(name.rfind('.') + 1);
}

std::string MethodTitle(const Instance& self, const std::string& method) {
  return absl::StrCat(
      self.path.empty() ? "the model" : "module '" + self.path + "'", " (",
      LastPart(self.class_name), ".", method);
}

// The operator table's name for a function that is not the archive's own.
std::string OperatorName(const std::string& name) {
  for (const std::string_view prefix : {"torch.", "ops.prim.", "ops.aten."}) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return name.starts_with("ops.")
             ? absl::StrReplaceAll(name.substr(4), {{".", "::"}})
             : name;
}

}  // namespace

class Interpreter::Deeper {
 public:
  explicit Deeper(Interpreter& interpreter) : depth_(interpreter.depth_) {
    if (++depth_ > kMaxDepth)
      Refuse(interpreter.b_,
             "calls and expressions nest deeper than the limit of ", kMaxDepth);
  }
  ~Deeper() { --depth_; }

 private:
  int& depth_;
};

const Line* Interpreter::FindGlobal(const std::string& name) {
  const absl::StatusOr<const Line*> line = library_.Find(name);
  if (!line.ok()) b_.Refuse(std::string(line.status().message()));
  return line.value_or(nullptr);
}

const Definition* Interpreter::Parse(const Line& line,
                                     const std::string& title) {
  const absl::StatusOr<const Definition*> definition = library_.Parse(line);
  if (definition.ok()) return *definition;
  b_.SetSource(title + ")");
  Refuse(b_, definition.status().message(),
         ". The code is damaged or not supported; export the "
         "model with torch.export instead.");
  return nullptr;
}

const Definition* Interpreter::FindMethod(const Instance& self,
                                          const std::string& name) {
  const Line* class_line = FindGlobal(self.class_name);
  const Line* member =
      class_line ? Library::FindMember(*class_line, name) : nullptr;
  return member && Library::IsDefinition(*member)
             ? Parse(*member, MethodTitle(self, name))
             : nullptr;
}

Object Interpreter::CallMethod(const std::shared_ptr<Instance>& self,
                               const std::string& name, Arguments arguments) {
  const Definition* method = FindMethod(*self, name);
  if (method == nullptr)
    return Refuse(b_, LastPart(self->class_name), " has no method '", name,
                  "'");
  arguments.insert(arguments.begin(), {self});
  return Invoke(*method, MethodTitle(*self, name), std::move(arguments));
}

Object Interpreter::EvaluateConstant(const Expression& expression) {
  Frame none;
  return Evaluate(expression, none);
}

Object Interpreter::NewNamedTuple(const Line& class_line, Objects items) {
  std::vector<std::string> fields;
  for (const Line& field : class_line.children)
    fields.push_back(field.tokens[0].text);
  b_.CheckEqual(items.size(), fields.size(),
                "the number of fields of a NamedTuple");
  const Object checked = heap_.NewTuple(std::move(items));
  if (!b_.ok()) return None();
  Tuple tuple = *checked.As<Tuple>();
  tuple.fields =
      std::make_shared<const std::vector<std::string>>(std::move(fields));
  return tuple;
}

Object Interpreter::Invoke(const Definition& definition, std::string title,
                           Arguments arguments) {
  const std::string source = b_.source();
  Frame frame{std::move(title)};
  if (!heap_.Spend(definition.variables.size())) return None();
  for (const std::string& name : definition.variables)
    frame.variables[name] = heap_.New(Undefined());
  BindParameters(definition, std::move(arguments), frame);
  Execute(definition.body, frame);
  b_.SetSource(source);
  return frame.result;
}

void Interpreter::BindParameters(const Definition& definition,
                                 Arguments arguments, Frame& frame) {
  Call call(heap_, arguments);
  for (size_t index = 0; index < definition.parameters.size(); ++index) {
    const Parameter& parameter = definition.parameters[index];
    const bool is_given =
        (index < arguments.size() && arguments[index].is_positional) ||
        std::ranges::any_of(arguments, [&](const Argument& given) {
          return given.name == parameter.name;
        });
    if (!is_given && !parameter.fallback)
      Refuse(b_, "argument '", parameter.name, "' of ", definition.name,
             " is missing");
    if (!b_.ok()) return;
    heap_.Set(frame.variables[parameter.name],
              is_given ? call.Raw(index, parameter.name.c_str())
                       : EvaluateConstant(*parameter.fallback));
  }
  call.RefuseUnread();
}

void Interpreter::Execute(const std::vector<Statement>& block, Frame& frame) {
  const Deeper deeper(*this);
  for (const Statement& statement : block) {
    if (!heap_.Spend()) return;
    b_.SetSource(absl::StrCat(frame.title, ", line ", statement.line, ")"));
    Execute(statement, frame);
  }
}

void Interpreter::Execute(const Statement& statement, Frame& frame) {
  const auto value = [&] { return Evaluate(statement.value, frame); };
  const auto condition = [&] { return ToCondition(heap_, value()); };
  const auto step = [&](const Expr& number) {
    if (statement.kind == Statement::Kind::kFor)
      Assign(statement.target, Int{number}, frame);
    Execute(statement.body, frame);
  };
  const auto variables = [&] {
    std::vector<HeapSlot> slots;
    for (const auto& [name, slot] : frame.variables) slots.push_back(slot);
    return slots;
  };
  switch (statement.kind) {
    case Statement::Kind::kEvaluate:
      value();
      return;
    case Statement::Kind::kAssign:
      return Assign(statement.target, value(), frame);
    case Statement::Kind::kReturn:
      frame.result = value();
      return;
    case Statement::Kind::kIf:
      return Branch(
          heap_, condition(), [&] { Execute(statement.body, frame); },
          [&] { Execute(statement.otherwise, frame); });
    case Statement::Kind::kFor:
      return Repeat(heap_, {ToExpr(heap_, value()), [] { return Expr(1); },
                            step, variables});
    case Statement::Kind::kWhile:
      return Repeat(heap_, {std::nullopt, condition, step, variables});
    case Statement::Kind::kWith:
      return ExecuteWith(statement, frame);
  }
}

void Interpreter::ExecuteWith(const Statement& statement, Frame& frame) {
  const Object manager = Evaluate(statement.value, frame);
  const auto* self = manager.As<std::shared_ptr<Instance>>();
  if (self == nullptr) {
    heap_.Mismatch(manager, "a context manager");
    return;
  }
  if ((*self)->class_name.find(".autocast_mode.") != std::string::npos)
    RequireNoAutocast(heap_, GetMember(*self, "device"),
                      GetMember(*self, "_enabled"));
  const Object entered = CallMethod(*self, "__enter__", {});
  if (statement.target.kind == Kind::kName)
    Assign(statement.target, entered, frame);
  Execute(statement.body, frame);
  CallMethod(*self, "__exit__", Arguments(3));
}

void Interpreter::Assign(const Expression& target, const Object& value,
                         Frame& frame) {
  if (!b_.ok()) return;
  if (target.kind == Kind::kName)
    return heap_.Set(frame.variables[target.name], value);
  if (target.kind == Kind::kTuple) {
    const Objects items =
        Unpack(heap_, Resolve(heap_, value), target.operands.size());
    for (size_t index = 0; index < items.size(); ++index)
      Assign(target.operands[index], items[index], frame);
    return;
  }
  const Object owner = target.kind == Kind::kAttribute
                           ? Evaluate(target.operands[0], frame)
                           : None();
  const auto* self = owner.As<std::shared_ptr<Instance>>();
  if (self == nullptr) {
    heap_.Mismatch(owner, "a variable or an attribute to assign to");
    return;
  }
  std::map<std::string, HeapSlot>& attributes = (*self)->attributes;
  if (!attributes.contains(target.name))
    attributes[target.name] = heap_.New(Undefined());
  heap_.Set(attributes[target.name], value);
}

Objects Interpreter::EvaluateAll(std::span<const Expression> expressions,
                                 Frame& frame) {
  Objects objects;
  for (const Expression& expression : expressions)
    objects.push_back(Evaluate(expression, frame));
  return objects;
}

Object Interpreter::Evaluate(const Expression& expression, Frame& frame) {
  const Deeper deeper(*this);
  if (!b_.ok()) return None();
  if (expression.kind == Kind::kCall) return EvaluateCall(expression, frame);
  Objects operands = EvaluateAll(expression.operands, frame);
  switch (expression.kind) {
    case Kind::kName:
      return EvaluateName(expression.name, frame);
    case Kind::kAttribute:
      return GetAttribute(operands[0], expression.name);
    case Kind::kKeyword:
      return operands[0];
    case Kind::kSubscript:
      return CallBuiltin(heap_, "__getitem__",
                         {{operands.front()}, {operands.back()}});
    case Kind::kTuple:
      return heap_.NewTuple(std::move(operands));
    case Kind::kList:
      return List{heap_.New(heap_.NewTuple(std::move(operands)))};
    case Kind::kDict:
      return Dict{heap_.New(heap_.NewTuple(std::move(operands)))};
    case Kind::kOperator:
      return CallBuiltin(heap_, expression.name,
                         Arguments(operands.begin(), operands.end()));
    default:
      return expression.literal;
  }
}

Object Interpreter::EvaluateName(const std::string& name, const Frame& frame) {
  if (const auto variable = frame.variables.find(name);
      variable != frame.variables.end())
    return heap_.Get(variable->second);
  if (name == "inf") return Real{kInfinity};
  if (name == "nan") return Real{std::numeric_limits<double>::quiet_NaN()};
  return Symbol{name};
}

Object Interpreter::GetAttribute(const Object& given, const std::string& name) {
  const Object object = Resolve(heap_, given);
  if (const auto* self = object.As<std::shared_ptr<Instance>>())
    return GetMember(*self, name);
  if (const auto* symbol = object.As<Symbol>()) {
    if (symbol->name != "CONSTANTS") return Symbol{symbol->name + "." + name};
    size_t index = 0;
    if (name.starts_with('c') && absl::SimpleAtoi(name.substr(1), &index) &&
        index < constants_.size())
      return constants_[index];
    return Refuse(b_, "the constant '", name,
                  "' is missing from the archive. Save the model again.");
  }
  if (const auto* tuple = object.As<Tuple>(); tuple && tuple->fields) {
    const size_t index =
        std::find(tuple->fields->begin(), tuple->fields->end(), name) -
        tuple->fields->begin();
    if (index < tuple->size()) return (*tuple)[index];
  }
  return heap_.Mismatch(
      object, absl::StrCat("an object with the attribute '", name, "'"));
}

Object Interpreter::GetMember(const std::shared_ptr<Instance>& self,
                              const std::string& name) {
  if (const auto attribute = self->attributes.find(name);
      attribute != self->attributes.end())
    return heap_.Get(attribute->second);
  const Line* class_line = FindGlobal(self->class_name);
  if (const Line* member =
          class_line ? Library::FindMember(*class_line, name) : nullptr) {
    if (Library::IsDefinition(*member)) return Symbol{name, self};
    const absl::StatusOr<Parameter> field = ParseField(*member);
    if (field.ok() && field->fallback)
      return EvaluateConstant(*field->fallback);
  }
  return Refuse(b_, "the attribute '", name, "' of ",
                LastPart(self->class_name),
                " is missing from the archive. Save the model again.");
}

Object Interpreter::EvaluateCall(const Expression& call, Frame& frame) {
  const Expression& callee = call.operands[0];
  const auto operands = std::span(call.operands).subspan(1);
  Arguments arguments;
  Object function;
  if (callee.kind == Kind::kAttribute && callee.name == "tolist" &&
      operands.empty()) {
    arguments.push_back({Evaluate(callee.operands[0], frame)});
    function = Symbol{callee.name};
  } else {
    function = Evaluate(callee, frame);
  }
  const auto* symbol = function.As<Symbol>();
  if (symbol == nullptr) return heap_.Mismatch(function, "a function");
  if (!symbol->self) {
    if (std::optional<Object> result =
            EvaluateSpecialCall(symbol->name, operands, frame))
      return *std::move(result);
  }
  for (const Expression& operand : operands) {
    const bool is_keyword = operand.kind == Kind::kKeyword;
    arguments.push_back({Evaluate(operand, frame),
                         is_keyword ? operand.name : "", !is_keyword});
  }
  if (!b_.ok()) return None();
  if (symbol->self)
    return CallMethod(symbol->self, symbol->name, std::move(arguments));
  if (symbol->name.starts_with("__torch__."))
    return CallGlobal(symbol->name, std::move(arguments));
  return CallBuiltin(heap_, OperatorName(symbol->name), std::move(arguments));
}

std::optional<Object> Interpreter::EvaluateSpecialCall(
    const std::string& name, std::span<const Expression> operands,
    Frame& frame) {
  if (name == "uninitialized") return Uninitialized();
  if (operands.size() != 2) return std::nullopt;
  if (name == "annotate" || name == "unchecked_cast")
    return Convert(heap_, Evaluate(operands[1], frame), operands[0]);
  if (name == "isinstance")
    return Bool{HasType(heap_, Evaluate(operands[0], frame), operands[1])};
  if (name == "getattr" && operands[1].literal.Is<std::string>()) {
    return GetAttribute(Evaluate(operands[0], frame),
                        *operands[1].literal.As<std::string>());
  }
  return std::nullopt;
}

Object Interpreter::CallGlobal(const std::string& name, Arguments arguments) {
  if (LastPart(name) == "__new__")
    return std::make_shared<Instance>(
        Instance{name.substr(0, name.rfind('.'))});
  const Line* line = FindGlobal(name);
  if (line == nullptr) return None();
  if (Library::IsNamedTuple(*line)) {
    Objects items;
    for (Argument& argument : arguments)
      items.push_back(std::move(argument.object));
    return NewNamedTuple(*line, std::move(items));
  }
  // Only the outermost of the callers is named, so that titles stay short.
  const std::string caller = b_.source().substr(0, b_.source().find(" in "));
  std::string title = absl::StrCat(caller, " in (", LastPart(name));
  const Definition* definition = Parse(*line, title);
  if (definition == nullptr) return None();
  const bool outer = std::exchange(heap_.is_in_script, true);
  Object result = Invoke(*definition, std::move(title), std::move(arguments));
  heap_.is_in_script = outer;
  return result;
}

}  // namespace rnnvm::compiler::torch::script
