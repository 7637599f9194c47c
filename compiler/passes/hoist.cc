// Moves work out of a loop. Invariant work is done once. In a counted loop,
// work that depends only on the step's row of outer tensors is done for all
// rows at once, as the input GEMM of a cell is.
//
// The loop may not run at all, so checks move only under that condition, and
// nothing moves past a check that stays.

#include <utility>

#include "compiler/passes/hoister.h"

namespace rnnvm::passes {
namespace {

bool CanFailOnData(const Node& node) {
  return node.op == Op::kKernel &&
         node.record().can_fail({node.ints, node.floats});
}

}  // namespace

void Hoister::Run() {
  inside_.InBlock(body_, [&] {
    for (Node* node : std::exchange(body_.nodes, {})) Visit(*node);
  });
  for (Value& result : body_.results) result = Resolve(result);
  for (size_t k = body_.results.size(); k-- > 0;) {
    const bool carried = k < body_.params.size();
    if (!carried && !guarded_)
      rewriter_.Replace(loop_.outputs[k], AllRows(body_.results[k]));
    const Value output = loop_.outputs[k];
    if (carried && (Resolve(output) != output ||
                    std::ranges::count(buffers_, output, &Buffer::filled) > 0))
      Drop(k);
  }
  if (!buffers_.empty()) FillBuffersAfterwards();
}

bool Hoister::ReadsOnlyInvariants(const Node& node) const {
  bool invariant = node.blocks.empty();
  ForEachUse(
      node, [&](Value x) { invariant &= IsInvariant(x); },
      [&](const Expr& x) { invariant &= IsInvariant(x); });
  return invariant;
}

void Hoister::Visit(Node& node) {
  const bool inputs_changed =
      std::ranges::any_of(node.inputs, [](Value x) { return Resolve(x) != x; });
  ResolveOperands(node);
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

bool Hoister::Move(Node& node) {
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
bool Hoister::MoveCheck(const Node& node) {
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
    for (const Expr& x : node.scalars) check.scalars.push_back(AtStep(x, step));
    check.scalars[0] = Or(skipped, check.scalars[0]);
    if (check.scalars[0] != 1) outside_.Emit(check, {});
  }
  return true;
}

// The size of one step's share of a result. A tensor that the loop fills has
// an axis of steps, which is left out.
ElementCount Hoister::RowSize(Shape shape) const {
  if (const auto steps = std::ranges::find(shape, steps_);
      steps != shape.end() && !steps_.IsConstant())
    shape.erase(steps);
  return CountOf(shape);
}

ElementCount Hoister::CountOf(const Shape& shape) {
  ElementCount count;
  for (const Expr& size : shape) {
    count.fixed *= static_cast<double>(size.AsConstant().value_or(1));
    if (!size.IsConstant()) count.dynamic = count.dynamic * size;
  }
  return count;
}

// Whether storing the value for all steps costs memory in proportion to the
// loop's results. Wide logits or attention scores that each step reduces
// would cost far more.
bool Hoister::IsWorthKeeping(Value value) const {
  constexpr double kAlwaysKept = 4096;
  constexpr double kLargestRatio = 16;
  const ElementCount row = CountOf(value.shape());
  return std::ranges::any_of(row_sizes_, [&](const ElementCount& result) {
    return row.fixed <= std::max(kAlwaysKept, kLargestRatio * result.fixed) &&
           (row.dynamic == 1 || DivideExactly(result.dynamic, row.dynamic));
  });
}

bool Hoister::MoveRowWise(const Node& node) {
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

// Stops carrying a value.
void Hoister::Drop(size_t position) {
  for (Values* list :
       {&loop_.inputs, &loop_.outputs, &body_.params, &body_.results}) {
    list->erase(list->begin() + static_cast<ptrdiff_t>(position));
  }
}

void HoistFromLoop(Node& node, Rewriter& rewriter) {
  if (node.op == Op::kLoop) Hoister(node, rewriter).Run();
}

}  // namespace rnnvm::passes
