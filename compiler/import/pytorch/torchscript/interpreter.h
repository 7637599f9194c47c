// Partially evaluates TorchScript: computes what is known at compile time, and
// emits IR for the rest. Errors are reported through the builder.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_INTERPRETER_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_INTERPRETER_H_

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compiler/import/pytorch/ops/call.h"
#include "compiler/import/pytorch/torchscript/library.h"

namespace rnnvm::compiler::torch::script {

class Interpreter {
 public:
  Interpreter(Heap& heap, Library& library)
      : heap_(heap), b_(heap.b), library_(library) {}

  // What the code calls CONSTANTS.c0, CONSTANTS.c1, ...
  void SetConstants(Objects constants) { constants_ = std::move(constants); }

  // Null, after refusing the model, if it cannot be found or parsed.
  const Line* FindGlobal(const std::string& name);
  // Null if the class has none, or after an error.
  const Definition* FindMethod(const Instance& self, const std::string& name);

  Object CallMethod(const std::shared_ptr<Instance>& self,
                    const std::string& name, Arguments arguments);
  // For an expression outside any function, such as a default.
  Object EvaluateConstant(const Expression& expression);
  // A NamedTuple of the class.
  Object NewNamedTuple(const Line& class_line, Objects items);

 private:
  struct Frame {
    std::string title;  // Such as "module 'rnn' (LSTM.forward".
    std::map<std::string, HeapSlot> variables;
    Object result;
  };

  const Definition* Parse(const Line& line, const std::string& title);
  Object Invoke(const Definition& definition, std::string title,
                Arguments arguments);
  void BindParameters(const Definition& definition, Arguments arguments,
                      Frame& frame);
  void Execute(const std::vector<Statement>& block, Frame& frame);
  void Execute(const Statement& statement, Frame& frame);
  void ExecuteWith(const Statement& statement, Frame& frame);
  void Assign(const Expression& target, const Object& value, Frame& frame);

  Object Evaluate(const Expression& expression, Frame& frame);
  Objects EvaluateAll(std::span<const Expression> expressions, Frame& frame);
  Object EvaluateName(const std::string& name, const Frame& frame);
  Object GetAttribute(const Object& object, const std::string& name);
  Object GetMember(const std::shared_ptr<Instance>& self,
                   const std::string& name);
  Object EvaluateCall(const Expression& call, Frame& frame);
  // The builtins that take a type or a name; empty for any other function.
  std::optional<Object> EvaluateSpecialCall(
      const std::string& name, std::span<const Expression> operands,
      Frame& frame);
  Object CallGlobal(const std::string& name, Arguments arguments);

  // Counts one more level of recursion for as long as it lives.
  class Deeper;

  Heap& heap_;
  Builder& b_;
  Library& library_;
  Objects constants_;
  int depth_ = 0;
};

}  // namespace rnnvm::compiler::torch::script

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_INTERPRETER_H_
