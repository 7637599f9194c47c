// Moves work out of a loop. What is the same on every step is done once. In a
// counted loop, what depends only on the step's row of outer tensors is done
// for all rows at once, and so is a one-step recurrence that the loop carries:
// a loop of cells becomes layers.
//
// The loop may not run at all, so checks move only under that condition, and
// nothing moves past a check that stays.

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/passes/patterns.h"
#include "compiler/passes/rules.h"

namespace rnnvm::passes {
namespace {

using ir::Expr;
using ir::Node;
using ir::Op;
using ir::Shape;
using ir::Value;
using ir::Values;
using ir::ViewSpec;

Value BehindUnitView(Value value) {
  return IsUnitView(value.node()) ? value.node()->inputs[0] : value;
}

bool CanFailOnData(const Node& node) {
  return node.op == Op::kKernel &&
         node.record().can_fail({node.ints, node.floats});
}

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

  void Run() {
    inside_.InBlock(body_, [&] {
      for (Node* node : std::exchange(body_.nodes, {})) Visit(*node);
    });
    for (Value& result : body_.results) result = Resolve(result);
    for (size_t k = body_.results.size(); k-- > 0;) {
      const bool carried = k < body_.params.size();
      if (!carried && !guarded_)
        rewriter_.Replace(loop_.outputs[k], AllRows(body_.results[k]));
      if (carried && Resolve(loop_.outputs[k]) != loop_.outputs[k]) Drop(k);
    }
  }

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

  // The window of all steps, on a new first axis.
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

  bool ReadsOnlyInvariants(const Node& node) const {
    bool invariant = node.blocks.empty();
    ForEachUse(
        node, [&](Value x) { invariant &= IsInvariant(x); },
        [&](const Expr& x) { invariant &= IsInvariant(x); });
    return invariant;
  }

  void Visit(Node& node) {
    bool inputs_changed = false;
    const auto resolve = [&](Node& reader) {
      for (Value& input : reader.inputs) {
        inputs_changed |=
            std::exchange(input, Resolve(input)) != Resolve(input);
      }
      for (ir::Block* block : reader.blocks) {
        for (Value& result : block->results) result = Resolve(result);
      }
    };
    resolve(node);
    for (const ir::Block* block : node.blocks) ForEachNode(*block, resolve);
    inside_.SetSource(node.source);
    outside_.SetSource(node.source);
    if (node.op == Op::kView && inputs_changed && !ReadsOnlyInvariants(node)) {
      return ReplaceInside(node.outputs[0],
                           inside_.View(node.inputs[0], node.spec));
    }
    if (!guarded_ && Move(node)) return rewriter_.MarkChanged();
    guarded_ |= node.op == Op::kCheck || !node.blocks.empty();
    for (const Value output : node.outputs) local_values_.insert(output.id());
    AddLocalSymbols(node.defines);
    body_.nodes.push_back(&node);
  }

  bool Move(Node& node) {
    if (node.op == Op::kCheck) return MoveCheck(node);
    if (ReadsOnlyInvariants(node) && !CanFailOnData(node)) {
      rewriter_.block().nodes.push_back(&node);
      return true;
    }
    if (!counted_ || node.outputs.empty() ||
        !IsInvariant(node.outputs[0].shape()))
      return false;
    if (node.Is(Opcode::kRecurrence)) return MoveRecurrence(node);
    return node.op == Op::kUpdate ? MoveUpdate(node) : MoveRowWise(node);
  }

  // A bound on something linear in the step holds throughout if it holds at
  // both ends.
  bool MoveCheck(const Node& node) {
    const Expr& condition = node.scalars[0];
    std::vector<Expr> ends = {0};
    if (!IsInvariant(condition)) {
      const ir::Atom& test = *condition.terms()[0].factors[0];
      if (!counted_ || condition.terms().size() > 1 ||
          condition.terms()[0].factors.size() > 1 ||
          test.kind != ir::Atom::Kind::kIsNegative ||
          !StrideOf(test.operands[0])) {
        return false;
      }
      ends.push_back(steps_ - 1);
    }
    for (const Expr& shown : node.scalars) {
      if (!IsInvariant(AtStep(shown, 0))) return false;
    }
    const Expr skipped = Or(Not(loop_.scalars[1]), LessEqual(steps_, 0));
    for (const Expr& step : ends) {
      Node check = {.op = Op::kCheck, .message = node.message};
      for (const Expr& x : node.scalars)
        check.scalars.push_back(AtStep(x, step));
      check.scalars[0] = Or(skipped, check.scalars[0]);
      if (check.scalars[0] != 1) outside_.Emit(check, {});
    }
    return true;
  }

  // Without the axis of steps, which a tensor that the loop fills has.
  ElementCount RowSize(Shape shape) const {
    if (const auto steps = std::ranges::find(shape, steps_);
        steps != shape.end() && !steps_.IsConstant())
      shape.erase(steps);
    return CountOf(shape);
  }

  static ElementCount CountOf(const Shape& shape) {
    ElementCount count;
    for (const Expr& size : shape) {
      count.fixed *= static_cast<double>(size.AsConstant().value_or(1));
      if (!size.IsConstant()) count.dynamic = count.dynamic * size;
    }
    return count;
  }

  // Whether this value of all steps takes memory in proportion to the loop's
  // results. Wide logits or attention scores that each step reduces do not.
  bool IsWorthKeeping(Value value) const {
    constexpr double kAlwaysKept = 4096;
    constexpr double kLargestRatio = 16;
    const ElementCount row = CountOf(value.shape());
    return std::ranges::any_of(row_sizes_, [&](const ElementCount& result) {
      return row.fixed <= std::max(kAlwaysKept, kLargestRatio * result.fixed) &&
             (row.dynamic == 1 || DivideExactly(result.dynamic, row.dynamic));
    });
  }

  bool MoveRowWise(const Node& node) {
    const bool is_kernel = node.op == Op::kKernel;
    if (is_kernel ? !node.record().takes_any_rank
                  : node.op != Op::kConcat && node.op != Op::kReshape)
      return false;
    const Value first = node.outputs[0];
    if (first.rank() == kMaxRank || !IsWorthKeeping(first) ||
        !IsInvariant(node.scalars))
      return false;
    Node all = Blank(node);
    for (size_t k = 0; k < all.inputs.size(); ++k) {
      Value& input = all.inputs[k];
      if (input && (!is_kernel || node.MixedAxes(k) != schema::kWhole)) {
        input = AllRows(input);
        if (!input) return false;
      } else if (!IsInvariant(input)) {
        return false;
      }
    }
    if (node.op == Op::kConcat) ++all.ints[0];
    std::vector<ir::Builder::TensorType> types;
    for (const Value output : node.outputs) {
      Shape& shape = types.emplace_back(output.dtype(), output.shape()).shape;
      shape.insert(shape.begin(), steps_);
    }
    const Values rows = outside_.Emit(all, types);
    for (size_t k = 0; k < rows.size(); ++k) ReadRow(node.outputs[k], rows[k]);
    return true;
  }

  // The position at which the loop carries `now` on as `next`, if nothing else
  // reads `now`; else -1.
  int CarriedPosition(Value now, Value next) const {
    const Value param = BehindUnitView(now);
    const auto k =
        std::ranges::find(body_.params, param) - body_.params.begin();
    const bool is_carried = k < body_.params.size() && now.data()->uses == 1 &&
                            param.data()->uses == 1 &&
                            IsInvariant(param.shape()) &&
                            BehindUnitView(body_.results[k]) == next;
    return is_carried ? static_cast<int>(k) : -1;
  }

  // y[t] = row, for each t.
  bool MoveUpdate(const Node& node) {
    const int k = CarriedPosition(node.inputs[0], node.outputs[0]);
    const std::optional<ViewSpec> spec = OverSteps(node.spec);
    if (k < 0 || node.inputs[0] != body_.params[k] ||
        node.outputs[0].data()->uses > 1 ||
        body_.results[k] != node.outputs[0] || !spec) {
      return false;
    }
    const ViewSpec::Axis& along = spec->axes[0];
    const Value rows = AllRows(node.inputs[1]);
    if (!rows || along.source < 0 || !along.step.IsConstant() ||
        std::ranges::count(spec->axes, along.source, &ViewSpec::Axis::source) >
            1) {
      return false;
    }
    rewriter_.Replace(loop_.outputs[k],
                      outside_.Update(loop_.inputs[k], *spec, rows));
    return true;
  }

  bool MoveRecurrence(const Node& node) {
    Node layer = Blank(node);
    const int states = node.inputs[recurrence::kC] ? 2 : 1;
    std::array<int, 2> positions = {};
    for (int k = 0; k < states; ++k) {
      positions[k] = CarriedPosition(node.inputs[k], node.outputs[k]);
      if (positions[k] < 0) return false;
      layer.inputs[k] =
          outside_.Reshape(loop_.inputs[positions[k]], node.inputs[k].shape());
    }
    const Value rows = AllRows(node.inputs[recurrence::kX]);
    const bool shows_c =
        states == 2 && (node.outputs[recurrence::kC].data()->uses > 1 ||
                        body_.results[positions[1]].data()->uses > 1);
    if (!rows || rows.dim(1) != 1 || node.inputs[recurrence::kLengths] ||
        shows_c ||
        !std::all_of(node.inputs.begin() + recurrence::kW, node.inputs.end(),
                     [&](Value x) { return IsInvariant(x); })) {
      return false;
    }
    layer.inputs[recurrence::kX] = outside_.Squeeze(rows, 1);
    layer.ints[cell::kReverse] = 0;
    const Value h = node.outputs[recurrence::kH];
    const Values out =
        outside_.Emit(layer, {{h.dtype(), h.shape()},
                              {h.dtype(), node.outputs[recurrence::kC].shape()},
                              {h.dtype(), {steps_, h.dim(0), h.dim(1)}}});
    ReadRow(h, out[recurrence::kY]);
    ReadRow(node.outputs[recurrence::kY], out[recurrence::kY], true);
    rewriter_.Replace(node.outputs[recurrence::kC], out[recurrence::kC]);
    for (int k = 0; k < states; ++k) {
      const Value last = loop_.outputs[positions[k]];
      rewriter_.Replace(last, outside_.Reshape(out[k], last.shape()));
    }
    return true;
  }

  // Stops carrying a value.
  void Drop(size_t position) {
    for (Values* list :
         {&loop_.inputs, &loop_.outputs, &body_.params, &body_.results}) {
      list->erase(list->begin() + static_cast<ptrdiff_t>(position));
    }
  }

  Node& loop_;
  ir::Block& body_;
  Rewriter& rewriter_;
  ir::Builder& outside_;
  ir::Builder inside_;
  int counter_;
  Expr steps_;
  bool counted_;
  bool guarded_ = false;  // Whether a check has stayed in the body.
  std::vector<ElementCount> row_sizes_;  // Of the body's results.
  std::set<int> local_values_;
  std::set<int> local_symbols_;
};

}  // namespace

void HoistFromLoop(Node& node, Rewriter& rewriter) {
  if (node.op == Op::kLoop) Hoister(node, rewriter).Run();
}

}  // namespace rnnvm::passes
