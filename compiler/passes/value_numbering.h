// Numbers the values of one call, given what is known of its state. Values
// with equal numbers are equal, in this call or another on the same inputs.

#ifndef RNNVM_COMPILER_PASSES_VALUE_NUMBERING_H_
#define RNNVM_COMPILER_PASSES_VALUE_NUMBERING_H_

#include <map>
#include <optional>
#include <vector>

#include "compiler/passes/passes.h"

namespace rnnvm::passes {

struct ValueNumber {
  ir::Fingerprint id;
  std::optional<double> uniform;  // What every element is.
  std::optional<Expr> scalar;     // The one element of an integer tensor.
  Value origin;  // The value itself, behind any branches that are settled.
};

class ValueNumbering {
 public:
  // `sizes` replace input sizes, by symbol.
  ValueNumbering(const ir::Graph& graph, std::map<int, Expr> sizes);

  // `states` has the number of each state before the call.
  void Run(const std::vector<ValueNumber>& states);

  ValueNumber Of(Value value) const;
  // `pattern` repeated to fill the shape of `like`.
  ValueNumber Filled(Value like, Value pattern) const;
  // Contents of which nothing is known. They are equal for equal tags.
  static ValueNumber Unknown(Value like, int tag);

 private:
  Expr Substituted(const Expr& x) const;
  void Mix(const std::vector<Expr>& exprs, ir::Fingerprint& id) const;
  ValueNumber Uniform(Value like, double element) const;
  // Numbers what a node makes or a block takes, from what they depend on.
  void Define(const std::vector<Value>& values,
              const std::vector<Expr>& symbols, ir::Fingerprint id);
  void Visit(const Block& block);
  void VisitBranch(const Node& node);
  void VisitOperation(const Node& node);

  const ir::Graph& graph_;
  std::map<int, ValueNumber> values_;
  std::map<int, Expr> symbols_;
};

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_VALUE_NUMBERING_H_
