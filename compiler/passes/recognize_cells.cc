// Turns an LSTM, GRU or RNN cell that is spelled out in primitives into a
// recurrence of one step. The match is on the formula alone, so only the
// rounding changes. Hoisting turns a step that a loop carries into a layer.

#include <algorithm>
#include <array>
#include <map>

#include "compiler/passes/linear_form.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/rules.h"

namespace rnnvm::passes {
namespace {

// Both orders of the operands of a sum or a product.
std::vector<std::array<Value, 2>> Orders(Value value, Function function) {
  const Values x = OperandsOf(value, function);
  if (x.empty()) return {};
  return {{x[0], x[1]}, {x[1], x[0]}};
}

// gate * other, where the gate is a sigmoid or a hard one.
struct Gated {
  Activated gate;
  Value other;
};

std::vector<Gated> AsGated(Value value) {
  std::vector<Gated> readings;
  for (const auto& [left, right] : Orders(value, Function::kMul)) {
    const std::optional<Activated> gate = AsActivated(left);
    if (gate && (gate->activation.kind == ActivationKind::kSigmoid ||
                 gate->activation.kind == ActivationKind::kHardSigmoid))
      readings.push_back({*gate, right});
  }
  return readings;
}

// gate * kept + (1 - gate) * other, in either spelling.
struct Blend {
  Activated gate;
  Value kept;
  Value other;
};

std::optional<Blend> AsBlend(Value value) {
  for (const auto& [left, right] : Orders(value, Function::kAdd)) {
    for (const Gated& gated : AsGated(left)) {
      const Values difference = OperandsOf(gated.other, Function::kSub);
      if (!difference.empty() && difference[1] == right) {
        return Blend{gated.gate, difference[0], right};
      }
      for (const auto& [factor, other] : Orders(right, Function::kMul)) {
        const std::optional<Application> rest = AsApplication(factor);
        if (rest && rest->function == Function::kSub &&
            !rest->operands[0].value && rest->operands[0].number == 1 &&
            AsActivated(rest->operands[1].value) == gated.gate) {
          return Blend{gated.gate, gated.other, other};
        }
      }
    }
  }
  return std::nullopt;
}

// The gates of a cell, as linear forms of its inputs and of `h`.
struct Cell {
  cell::Kind kind = cell::kLstm;
  std::vector<LinearForm> gates;
  Value h;
  Value c;
  Value candidate_bias;  // The one that a GRU's reset gate scales.
  std::vector<Activation> activations;
};

// h = gate * activation(c).
struct LstmOutput {
  Activated gate;
  Activation activation;
  Value h;
};

class Recognizer {
 public:
  explicit Recognizer(const ir::Graph& graph) {
    ForEachNode(graph.body, [&](const Node& node) {
      if (!node.Is(Opcode::kMap)) return;
      for (const Gated& gated : AsGated(node.outputs[0])) {
        if (const std::optional<Activated> c = AsActivated(gated.other)) {
          lstm_outputs_[c->argument.node()] = {gated.gate, c->activation,
                                               node.outputs[0]};
        }
      }
    });
  }

  void operator()(Node& node, Rewriter& rewriter) {
    if (!node.Is(Opcode::kMap)) return;
    const Value value = node.outputs[0];
    if (value.rank() == 0 || !value.dim(-1).IsConstant()) return;
    rewriter_ = &rewriter;
    // An LSTM is replaced at the node that makes c, which comes before the one
    // that makes h.
    const auto output = lstm_outputs_.find(&node);
    std::optional<Cell> found;
    if (output != lstm_outputs_.end()) found = MatchLstm(value, output->second);
    if (!found) found = MatchGru(value);
    if (!found) found = MatchRnn(value);
    if (!found) return;
    const ir::RecurrentResult step = Emit(*found);
    if (!step.h) return;
    const Value h = found->c ? output->second.h : value;
    rewriter.Replace(h, b().Reshape(step.h, h.shape()));
    if (found->c) rewriter.Replace(value, b().Reshape(step.c, value.shape()));
  }

 private:
  ir::Builder& b() { return rewriter_->builder(); }

  bool ReadGates(const Values& gates, Cell& found) {
    return std::ranges::all_of(gates, [&](Value gate) {
      const std::optional<LinearForm> form = AsLinearForm(*rewriter_, gate);
      if (form) found.gates.push_back(*form);
      return form.has_value();
    });
  }

  std::optional<Cell> MatchLstm(Value next_c, const LstmOutput& output) {
    const Activation& gating = output.gate.activation;
    for (const auto& [left, right] : Orders(next_c, Function::kAdd)) {
      for (const Gated& written : AsGated(right)) {
        const std::optional<Activated> candidate = AsActivated(written.other);
        const std::vector<Gated> kept = AsGated(left);
        if (!candidate || kept.empty() || written.gate.activation != gating ||
            kept[0].gate.activation != gating)
          continue;
        Cell found = {
            .c = kept[0].other,
            .activations = {gating, candidate->activation, output.activation}};
        if (!ReadGates({written.gate.argument, kept[0].gate.argument,
                        candidate->argument, output.gate.argument},
                       found))
          continue;
        found.h = StateOfLstm(found, output.h);
        if (found.h) return found;
      }
    }
    return std::nullopt;
  }

  // Picks which source of the gates is h. Any of the right width is correct,
  // but only the one that the loop carries lets the steps become a layer.
  Value StateOfLstm(const Cell& found, Value result) {
    const Value handed_on = CarriedAs(result);
    if (found.gates[0].WeightsOf(handed_on)) return handed_on;
    Value last;
    for (const LinearForm::Term& term : found.gates[0].terms) {
      if (term.source.shape() == result.shape()) last = term.source;
    }
    return last;
  }

  // The loop parameter that `result` becomes; else null.
  Value CarriedAs(Value result) {
    const Block& block = rewriter_->block();
    const auto position =
        std::ranges::find(block.results, result) - block.results.begin();
    return position < block.params.size() ? block.params[position] : Value();
  }

  std::optional<Cell> MatchGru(Value result) {
    const std::optional<Blend> blend = AsBlend(result);
    if (!blend) return std::nullopt;
    // Some models use z, not 1 - z, as the share of the candidate.
    for (const bool flipped : {false, true}) {
      const Value h = flipped ? blend->other : blend->kept;
      const std::optional<Activated> sum =
          AsActivated(flipped ? blend->kept : blend->other);
      if (!sum) continue;
      Value scaled;
      std::optional<LinearForm> candidate =
          AsLinearForm(*rewriter_, sum->argument, &scaled);
      if (!candidate) continue;
      const Activation& gating = blend->gate.activation;
      Cell found = {.h = h, .activations = {gating, sum->activation}};
      const Activated reset = scaled ? ResetAfter(scaled, *candidate, found)
                                     : ResetBefore(*candidate, found);
      if (reset.activation != gating ||
          !ReadGates({reset.argument, blend->gate.argument}, found))
        continue;
      if (flipped) Complement(found.gates[1], gating);
      found.gates.push_back(*candidate);
      return found;
    }
    return std::nullopt;
  }

  // Each returns the reset gate, and rewrites the candidate as a linear form of
  // h.
  Activated ResetAfter(Value scaled, LinearForm& candidate, Cell& found) {
    for (const Gated& gated : AsGated(scaled)) {
      const std::optional<LinearForm> hidden =
          AsLinearForm(*rewriter_, gated.other);
      if (!hidden || hidden->terms.size() != 1 || !hidden->WeightsOf(found.h) ||
          candidate.WeightsOf(found.h)) {
        continue;
      }
      found.kind = cell::kGru;
      found.candidate_bias = hidden->bias;
      candidate.terms.push_back(hidden->terms[0]);
      return gated.gate;
    }
    return {};
  }

  static Activated ResetBefore(LinearForm& candidate, Cell& found) {
    if (candidate.WeightsOf(found.h)) return {};
    for (LinearForm::Term& term : candidate.terms) {
      for (const Gated& gated : AsGated(term.source)) {
        if (gated.other != found.h) continue;
        found.kind = cell::kGruResetBefore;
        term.source = found.h;
        return gated.gate;
      }
    }
    return {};
  }

  // Makes the gate give 1 - z in place of z.
  void Complement(LinearForm& form, const Activation& gating) {
    for (LinearForm::Term& term : form.terms)
      term.weights = b().Map(Function::kNeg, {term.weights});
    if (form.bias) form.bias = b().Map(Function::kNeg, {form.bias});
    if (gating.kind != ActivationKind::kHardSigmoid || form.terms.empty())
      return;
    const Value top =
        b().Full({form.terms[0].weights.dim(1)}, 1 / gating.alpha);
    form.bias = form.bias ? b().Add(form.bias, top) : top;
  }

  // Matches only in a loop that carries the result. Elsewhere the formula is
  // just a dense layer.
  std::optional<Cell> MatchRnn(Value result) {
    Cell found = {.kind = cell::kRnn, .h = CarriedAs(result)};
    const std::optional<Activated> sum = AsActivated(result);
    if (!found.h || !sum || !ReadGates({sum->argument}, found))
      return std::nullopt;
    found.activations = {sum->activation};
    return found;
  }

  ir::RecurrentResult Emit(const Cell& found) {
    const Expr width = found.h.dim(-1);
    Values sources;
    for (const LinearForm::Term& term : found.gates[0].terms)
      sources.push_back(term.source);
    // Every gate must read every source: a zero weight would turn an infinite
    // input into NaN.
    for (const LinearForm& gate : found.gates) {
      if (gate.terms.size() != sources.size() ||
          !std::ranges::all_of(sources, [&](Value x) {
            return gate.WeightsOf(x).is_constant();
          })) {
        return {};
      }
    }
    if (std::erase(sources, found.h) == 0 || sources.empty()) return {};
    const auto rows = [&](Value x) {
      if (!x) return x;
      const Shape leading(x.shape().begin(), x.shape().end() - 1);
      return b().Reshape(x, {Product(leading), x.dim(-1)});
    };
    const auto weights = [&](Value source) {
      Values parts;
      for (const LinearForm& gate : found.gates) {
        parts.push_back(b().MoveAxis(gate.WeightsOf(source), 0, 1));
      }
      return b().Concat(parts, 0);
    };
    const Value zeros = b().Full({width}, 0);
    Values biases;
    for (const LinearForm& gate : found.gates)
      biases.push_back(gate.bias ? gate.bias : zeros);
    Values input_weights;
    for (const Value source : sources) input_weights.push_back(weights(source));
    return b().Recurrence(
        {.kind = found.kind,
         .x = b().Unsqueeze(rows(b().Concat(sources, -1)), 0),
         .input_weights = b().Concat(input_weights, 1),
         .hidden_weights = weights(found.h),
         .input_bias = b().Concat(biases, 0),
         .hidden_bias =
             found.candidate_bias
                 ? b().Concat({zeros, zeros, found.candidate_bias}, 0)
                 : Value(),
         .initial_h = rows(found.h),
         .initial_c = rows(found.c),
         .activations = found.activations});
  }

  std::map<const Node*, LstmOutput> lstm_outputs_;  // By the node that makes c.
  Rewriter* rewriter_ = nullptr;
};

}  // namespace

Rewriter::Rule RecognizeCells(const ir::Graph& graph) {
  return Recognizer(graph);
}

}  // namespace rnnvm::passes
