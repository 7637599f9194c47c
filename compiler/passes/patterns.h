// Pattern matchers that several passes share.

#ifndef RNNVM_COMPILER_PASSES_PATTERNS_H_
#define RNNVM_COMPILER_PASSES_PATTERNS_H_

#include <optional>
#include <vector>

#include "compiler/passes/passes.h"

namespace rnnvm::passes {

// A float map of one function. Each operand is a value, or else a number.
struct Application {
  struct Operand {
    Value value;
    float number = 0;
  };
  Function function = Function::kConstant;
  std::vector<Operand> operands;
};

std::optional<Application> AsApplication(Value value);

// Empty unless `value` applies this function.
std::vector<Application::Operand> ArgumentsOf(Value value, Function function);

// The tensor operands, if `value` applies this function to tensors alone.
Values OperandsOf(Value value, Function function);

// A function that the layer kernel has, and what it is applied to.
struct Activated {
  Activation activation;
  Value argument;

  bool operator==(const Activated&) const = default;
};

std::optional<Activated> AsActivated(Value value);

// The other operand, if `value` applies this function to it and a number.
struct WithNumber {
  Value operand;
  float number = 0;
};
std::optional<WithNumber> AsWithNumber(Value value, Function function);

// The constant [size] that the operand repeats along every axis but `axis`;
// else null.
Value ChannelVector(ir::Builder& builder, const Application::Operand& operand,
                    int axis, const Expr& size);

// The constant that `value` repeats along its first axes, or its one element
// if all are equal; else null.
Value RepeatedPattern(ir::Builder& builder, Value value);

// Whether this is a product with one constant matrix and no activation.
bool IsDense(const Node* node);

// Whether the node only adds or drops axes of size 1.
bool IsUnitView(const Node* node);

// The concatenation as one view, if its parts are evenly spaced views of one
// value; else null.
Value JoinViews(ir::Builder& builder, const Values& parts, int axis);

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_PATTERNS_H_
