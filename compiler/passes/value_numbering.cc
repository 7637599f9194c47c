#include "compiler/passes/value_numbering.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace rnnvm::passes {

using ir::Fingerprint;

ValueNumbering::ValueNumbering(const ir::Graph& graph,
                               std::map<int, Expr> sizes)
    : graph_(graph), symbols_(std::move(sizes)) {}

void ValueNumbering::Run(const std::vector<ValueNumber>& states) {
  for (size_t k = 0; k < states.size(); ++k) {
    const Value current = graph_.states[k].current;
    values_[current.id()] = states[k];
    values_[current.id()].origin = current;
  }
  Visit(graph_.body);
}

ValueNumber ValueNumbering::Of(Value value) const {
  if (!value) return {};
  if (const auto found = values_.find(value.id()); found != values_.end())
    return found->second;
  if (const std::optional<double> element = value.AsUniform())
    return Uniform(value, *element);
  const auto& elements = value.data()->elements;
  ValueNumber number = {.origin = value};
  if (const auto& constant = value.data()->constant) {
    number.id.Mix(reinterpret_cast<uintptr_t>(constant->bytes.get()));
    number.id.Mix(constant->offset);
    for (const int64_t stride : constant->strides) number.id.Mix(stride);
    Mix(value.shape(), number.id);
    return number;
  }
  if (!elements) return Unknown(value, 0);
  if (elements->size() == 1) {
    number.scalar = Substituted(elements->front());
    if (const auto element = number.scalar->AsConstant())
      return Uniform(value, static_cast<double>(*element));
  }
  Mix(value.shape(), number.id);
  Mix(*elements, number.id);
  return number;
}

ValueNumber ValueNumbering::Filled(Value like, Value pattern) const {
  const std::optional<double> element = pattern.AsUniform();
  return element ? Uniform(like, *element) : Unknown(like, -1);
}

ValueNumber ValueNumbering::Unknown(Value like, int tag) {
  ValueNumber number = {.origin = like};
  number.id.Mix(like.id());
  number.id.Mix(tag);
  return number;
}

Expr ValueNumbering::Substituted(const Expr& x) const {
  return x.Substitute([&](int symbol) -> std::optional<Expr> {
    const auto found = symbols_.find(symbol);
    if (found == symbols_.end()) return std::nullopt;
    return found->second;
  });
}

void ValueNumbering::Mix(const std::vector<Expr>& exprs,
                         Fingerprint& id) const {
  id.Mix(exprs.size());
  for (const Expr& x : exprs) id.Mix(Substituted(x).fingerprint());
}

ValueNumber ValueNumbering::Uniform(Value like, double element) const {
  ValueNumber number = {.uniform = element, .origin = like};
  if (!like.is_float() && Product(like.shape()) == 1)
    number.scalar = static_cast<int64_t>(element);
  number.id.Mix(std::bit_cast<uint64_t>(element));
  number.id.Mix(static_cast<uint64_t>(like.dtype()));
  Mix(like.shape(), number.id);
  return number;
}

void ValueNumbering::Define(const std::vector<Value>& values,
                            const std::vector<Expr>& symbols, Fingerprint id) {
  for (const Expr& symbol : symbols) {
    id.Mix(0);
    ir::Atom atom = *symbol.AsAtom();
    atom.fingerprint = id;
    symbols_[symbol.AsSymbol().value_or(-1)] = Expr::FromTerms(
        0, {{1, {std::make_shared<const ir::Atom>(std::move(atom))}}});
  }
  for (const Value value : values) {
    if (!value) continue;
    id.Mix(static_cast<uint64_t>(value.dtype()));
    Mix(value.shape(), id);
    values_[value.id()] = {.id = id, .origin = value};
  }
}

void ValueNumbering::Visit(const Block& block) {
  for (const Node* node : block.nodes) {
    node->op == Op::kIf ? VisitBranch(*node) : VisitOperation(*node);
  }
}

void ValueNumbering::VisitBranch(const Node& node) {
  const Expr condition = Substituted(node.scalars[0]);
  // A side that is not taken stands in for the other.
  const Block& yes = *node.blocks[condition == 0 ? 1 : 0];
  const Block& no = condition.IsConstant() ? yes : *node.blocks[1];
  Visit(yes);
  if (&no != &yes) Visit(no);
  for (size_t k = 0; k < node.defines.size(); ++k) {
    symbols_[node.defines[k].AsSymbol().value_or(-1)] =
        Select(condition, Substituted(yes.scalar_results[k]),
               Substituted(no.scalar_results[k]));
  }
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    ValueNumber number = Of(yes.results[k]);
    if (const Fingerprint other = Of(no.results[k]).id; other != number.id) {
      number = {.id = number.id, .origin = node.outputs[k]};
      number.id.Mix(other);
      number.id.Mix(condition.fingerprint());
    }
    values_[node.outputs[k].id()] = number;
  }
}

void ValueNumbering::VisitOperation(const Node& node) {
  const ValueNumber first =
      node.inputs.empty() ? ValueNumber() : Of(node.inputs[0]);
  if (node.op == Op::kReadScalar && first.scalar) {
    symbols_[node.defines[0].AsSymbol().value_or(-1)] = *first.scalar;
    return;
  }
  const bool only_moves =
      node.op == Op::kView || node.op == Op::kReshape || node.op == Op::kConcat;
  if (only_moves && first.uniform &&
      std::ranges::all_of(node.inputs, [&](Value x) {
        return Of(x).uniform == first.uniform;
      })) {
    values_[node.outputs[0].id()] = Uniform(node.outputs[0], *first.uniform);
    return;
  }
  Fingerprint id;
  id.Mix(static_cast<uint64_t>(node.op));
  id.Mix(static_cast<uint64_t>(node.opcode));
  for (const Value input : node.inputs) id.Mix(Of(input).id);
  for (const int64_t attribute : node.ints) id.Mix(attribute);
  for (const float attribute : node.floats)
    id.Mix(std::bit_cast<uint32_t>(attribute));
  Mix(node.scalars, id);
  Mix(node.spec.starts, id);
  for (const ViewSpec::Axis& axis : node.spec.axes)
    Mix({axis.size, axis.source, axis.step}, id);
  for (const Block* body : node.blocks) {
    // Tells its parameters from those of an enclosing loop.
    id.Mix(body->scalar_params[0].fingerprint());
    Define(body->params, body->scalar_params, id);
    Visit(*body);
    for (const Value result : body->results) id.Mix(Of(result).id);
    Mix(body->scalar_results, id);
  }
  Define(node.outputs, node.defines, id);
}

}  // namespace rnnvm::passes
