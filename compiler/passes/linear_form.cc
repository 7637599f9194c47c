#include "compiler/passes/linear_form.h"

#include <algorithm>
#include <cmath>

#include "compiler/passes/patterns.h"
#include "compiler/passes/rewriter.h"

namespace rnnvm::passes {
namespace {

class Reader {
 public:
  explicit Reader(Rewriter& rewriter)
      : rewriter_(rewriter), b_(rewriter.builder()) {}

  std::optional<LinearForm> Read(Value value, Value* rest) {
    constexpr int kMostVisits = 64;
    value = Resolve(value);
    if (++visits_ > kMostVisits || value.rank() == 0) return std::nullopt;
    const Node* node = value.node();
    std::optional<LinearForm> form;
    if (const Value bias =
            ChannelVector(b_, {value}, value.rank() - 1, value.dim(-1))) {
      form = LinearForm{.bias = bias};
    } else if (IsDense(node)) {
      form = ReadProduct(*node, rest);
    } else if (node != nullptr && node->op == Op::kView) {
      form = ReadView(Resolve(node->inputs[0]), node->spec);
    } else if (node != nullptr && node->op == Op::kReshape) {
      form = ReadReshape(*node);
    } else if (const auto scaled = AsWithNumber(value, Function::kMul)) {
      form = ReadScaled(*scaled);
    } else if (const auto sum = AsApplication(value);
               sum && sum->function == Function::kAdd) {
      return ReadSum(*sum, value.dim(-1), rest);
    }
    if (form || rest == nullptr || *rest) return form;
    *rest = value;
    return LinearForm();
  }

 private:
  void AddTerm(LinearForm& form, Value source, Value weights) {
    const auto same =
        std::ranges::find(form.terms, source, &LinearForm::Term::source);
    if (same == form.terms.end()) {
      form.terms.push_back({source, weights});
    } else {
      same->weights = b_.Add(same->weights, weights);
    }
  }

  bool Add(LinearForm& sum, const std::optional<LinearForm>& part) {
    if (!part) return false;
    for (const LinearForm::Term& term : part->terms)
      AddTerm(sum, term.source, term.weights);
    if (part->bias)
      sum.bias = sum.bias ? b_.Add(sum.bias, part->bias) : part->bias;
    return true;
  }

  std::optional<LinearForm> ReadSum(const Application& sum, const Expr& width,
                                    Value* rest) {
    LinearForm form;
    for (const Application::Operand& operand : sum.operands) {
      if (!Add(form,
               operand.value
                   ? Read(operand.value, rest)
                   : LinearForm{.bias = b_.Full({width}, operand.number)})) {
        return std::nullopt;
      }
    }
    return form;
  }

  std::optional<LinearForm> ReadProduct(const Node& node, Value* rest) {
    LinearForm form = {.bias = node.inputs[2]};
    if (form.bias && !form.bias.is_constant()) return std::nullopt;
    const Value source = Resolve(node.inputs[0]);
    const Node* joined = source.node();
    const bool splits = joined != nullptr && joined->op == Op::kConcat &&
                        joined->ints[0] == source.rank() - 1;
    Expr row = 0;
    for (const Value part : splits ? joined->inputs : Values{source}) {
      if (!part.dim(-1).IsConstant() || rewriter_.IsAhead(Resolve(part)))
        return std::nullopt;
      AddTerm(form, Resolve(part),
              b_.Slice(node.inputs[1], 0, row, row + part.dim(-1)));
      row = row + part.dim(-1);
    }
    if (node.inputs[3] && !Add(form, Read(node.inputs[3], rest)))
      return std::nullopt;
    return form;
  }

  // Only a moderate factor, which takes no weight to zero or to infinity.
  std::optional<LinearForm> ReadScaled(const WithNumber& scaled) {
    constexpr float kMostScale = 1024;
    const float size = std::abs(scaled.number);
    if (!(size <= kMostScale && size >= 1 / kMostScale)) return std::nullopt;
    std::optional<LinearForm> form = Read(scaled.operand, nullptr);
    if (!form) return form;
    const Value factor = b_.Scalar(scaled.number);
    for (LinearForm::Term& term : form->terms)
      term.weights = b_.Mul(term.weights, factor);
    if (form->bias) form->bias = b_.Mul(form->bias, factor);
    return form;
  }

  std::optional<LinearForm> ReadReshape(const Node& node) {
    if (node.inputs[0].dim(-1) != node.outputs[0].dim(-1)) return std::nullopt;
    std::optional<LinearForm> form = Read(node.inputs[0], nullptr);
    if (!form) return form;
    Shape shape = node.outputs[0].shape();
    for (LinearForm::Term& term : form->terms) {
      shape.back() = term.source.dim(-1);
      term.source = b_.Reshape(term.source, shape);
    }
    return form;
  }

  // The view's last axis picks columns, and its others pick rows.
  std::optional<LinearForm> ReadView(Value whole, ViewSpec spec) {
    const int last = whole.rank() - 1;
    const ViewSpec::Axis columns = spec.axes.back();
    const auto moves = [&](int axis) {
      return std::any_of(
          spec.axes.begin(), spec.axes.end() - 1,
          [&](const ViewSpec::Axis& row) { return row.source == axis; });
    };
    if (last < 0 || moves(last) ||
        (columns.source != last && columns.size != 1) ||
        !spec.starts[last].IsConstant() || !columns.size.IsConstant()) {
      return std::nullopt;
    }
    // Gates on an axis of their own: [..., G H] seen as [..., G, H].
    const Node* split = whole.node();
    if (split != nullptr && split->op == Op::kReshape && last > 0 &&
        !moves(last - 1) && split->inputs[0].rank() == last &&
        split->inputs[0].dim(-1) == whole.dim(-2) * whole.dim(-1) &&
        std::equal(whole.shape().begin(), whole.shape().end() - 2,
                   split->inputs[0].shape().begin())) {
      spec.starts[last - 1] =
          spec.starts[last - 1] * whole.dim(-1) + spec.starts[last];
      spec.starts.pop_back();
      spec.axes.back().source = last - 1;
      return ReadView(Resolve(split->inputs[0]), spec);
    }
    std::optional<LinearForm> form = Read(whole, nullptr);
    if (!form) return form;
    const ViewSpec::Axis picked = {columns.size, 0, columns.step};
    const Expr first = std::exchange(spec.starts[last], 0);
    if (form->bias) form->bias = b_.View(form->bias, {{first}, {picked}});
    for (LinearForm::Term& term : form->terms) {
      const Expr depth = term.source.dim(-1);
      spec.axes.back() = {depth, last};
      term.source = b_.View(term.source, spec);
      term.weights =
          b_.View(term.weights,
                  {{0, first}, {{depth, 0}, {columns.size, 1, columns.step}}});
    }
    return form;
  }

  const Rewriter& rewriter_;
  ir::Builder& b_;
  int visits_ = 0;
};

}  // namespace

Value LinearForm::WeightsOf(Value source) const {
  const auto term = std::ranges::find(terms, source, &Term::source);
  return term != terms.end() ? term->weights : Value();
}

std::optional<LinearForm> AsLinearForm(Rewriter& rewriter, Value value,
                                       Value* rest) {
  return Reader(rewriter).Read(value, rest);
}

}  // namespace rnnvm::passes
