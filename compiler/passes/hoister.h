// Tells what in a loop's body is invariant, and what is one row of an outer
// tensor in each step. hoist.cc and raise_loops.cc move nodes out with that.

#ifndef RNNVM_COMPILER_PASSES_HOISTER_H_
#define RNNVM_COMPILER_PASSES_HOISTER_H_

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "compiler/passes/rules.h"

namespace rnnvm::passes {

// A number of elements, as the product of its fixed and its dynamic sizes.
struct ElementCount {
  double fixed = 1;
  Expr dynamic = 1;
};

class Hoister {
 public:
  Hoister(Node& loop, Rewriter& rewriter)
      : loop_(loop),
        body_(*loop.blocks[0]),
        rewriter_(rewriter),
        outside_(rewriter.builder()),
        inside_(outside_.graph()),
        counter_(body_.scalar_params[0].AsSymbol().value_or(-1)),
        steps_(loop.scalars[0]),
        counted_(loop.scalars[1] == 1 && body_.scalar_results[0] == 1) {
    for (const Value param : body_.params) local_values_.insert(param.id());
    AddLocalSymbols(body_.scalar_params);
    for (const Value result : body_.results)
      row_sizes_.push_back(RowSize(result.shape()));
  }

  void Run();

 private:
  void AddLocalSymbols(const std::vector<Expr>& symbols) {
    for (const Expr& symbol : symbols)
      local_symbols_.insert(symbol.AsSymbol().value_or(-1));
  }

  bool IsInvariant(const Expr& x) const {
    std::vector<int> ids;
    x.CollectSymbols(ids);
    return std::ranges::none_of(
        ids, [&](int id) { return local_symbols_.contains(id); });
  }

  bool IsInvariant(const std::vector<Expr>& exprs) const {
    return std::ranges::all_of(exprs,
                               [&](const Expr& x) { return IsInvariant(x); });
  }

  bool IsInvariant(Value value) const {
    return !value || (!local_values_.contains(value.id()) &&
                      IsInvariant(value.data()->elements.value_or(Shape())));
  }

  Expr AtStep(const Expr& x, const Expr& step) const {
    return x.Substitute([&](int id) {
      return id == counter_ ? std::optional(step) : std::nullopt;
    });
  }

  // The change of x from step to step, if x is linear in the step.
  std::optional<Expr> StrideOf(const Expr& x) const {
    const Expr first = AtStep(x, 0);
    const Expr stride = AtStep(x, 1) - first;
    const bool linear = IsInvariant(first) && IsInvariant(stride) &&
                        x == first + stride * body_.scalar_params[0];
    return linear ? std::optional(stride) : std::nullopt;
  }

  // The view of all steps, on a new first axis.
  std::optional<ViewSpec> OverSteps(ViewSpec spec) const {
    ViewSpec::Axis along = {steps_};
    for (int axis = 0; axis < spec.starts.size(); ++axis) {
      const std::optional<Expr> stride = StrideOf(spec.starts[axis]);
      if (!stride || (*stride != 0 && along.source >= 0)) return std::nullopt;
      if (*stride != 0) along = {steps_, axis, *stride};
      spec.starts[axis] = AtStep(spec.starts[axis], 0);
    }
    for (const ViewSpec::Axis& axis : spec.axes) {
      if (!IsInvariant(Shape{axis.size, axis.step})) return std::nullopt;
    }
    if (!counted_ || spec.axes.size() == kMaxRank) return std::nullopt;
    spec.axes.insert(spec.axes.begin(), along);
    return spec;
  }

  // The value of every step, if that is a view of an outer tensor; else null.
  Value AllRows(Value value) {
    const Node* view = value.node();
    const bool is_row =
        !IsInvariant(value) && view != nullptr && view->op == Op::kView;
    const Value source = is_row ? view->inputs[0] : value;
    const auto spec =
        OverSteps(is_row ? view->spec : ViewSpec::Identity(value.shape()));
    return value && IsInvariant(source) && spec ? outside_.View(source, *spec)
                                                : Value();
  }

  // Lets the body read its row of `all` in place of `value`.
  void ReadRow(Value value, Value all, bool keeps_axis = false) {
    if (!all) return;
    ViewSpec row = ViewSpec::Identity(all.shape());
    row.starts[0] = body_.scalar_params[0];
    row.axes[0].size = 1;
    if (!keeps_axis) row.axes.erase(row.axes.begin());
    ReplaceInside(value, inside_.View(all, row));
  }

  void ReplaceInside(Value value, Value with) {
    if (!body_.nodes.empty() && with.node() == body_.nodes.back()) {
      local_values_.insert(with.id());
    }
    rewriter_.Replace(value, with);
  }

  // In hoist.cc.
  bool ReadsOnlyInvariants(const Node& node) const;
  void Visit(Node& node);
  bool Move(Node& node);
  bool MoveCheck(const Node& node);
  ElementCount RowSize(Shape shape) const;
  static ElementCount CountOf(const Shape& shape);
  bool IsWorthKeeping(Value value) const;
  bool MoveRowWise(const Node& node);
  void Drop(size_t position);

  // In raise_loops.cc.
  int CarriedPosition(Value now, Value next) const;
  bool MoveUpdate(const Node& node);
  void FillBuffersAfterwards();
  bool MoveRecurrence(const Node& node);

  Node& loop_;
  Block& body_;
  Rewriter& rewriter_;
  ir::Builder& outside_;
  ir::Builder inside_;
  int counter_;
  Expr steps_;
  bool counted_;
  bool guarded_ = false;  // Whether a check has stayed in the body.
  std::vector<ElementCount> row_sizes_;  // For each result of the body.
  // A tensor that the loop fills with rows that only it can compute.
  struct Buffer {
    Value initial;
    Value filled;
    ViewSpec spec;
    Value row;
  };
  std::vector<Buffer> buffers_;
  std::set<int> local_values_;
  std::set<int> local_symbols_;
};

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_HOISTER_H_
