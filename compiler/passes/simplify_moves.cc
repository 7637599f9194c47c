// Removes copies. Each rule leaves every element where it was.

#include <algorithm>
#include <optional>
#include <utility>
#include "compiler/passes/patterns.h"
#include "compiler/passes/rules.h"

namespace rnnvm::passes {
namespace {

// An update of a slice that is then written back becomes one update of the
// whole tensor. So a cache that is updated piece by piece is copied once.
Value FlattenUpdate(const Node& node, Rewriter& rewriter) {
  ir::Builder& b = rewriter.builder();
  const Value part = b.View(node.inputs[0], node.spec);
  std::vector<const Node*> edits;
  for (Value edited = node.inputs[1]; edited != part;
       edited = edits.back()->inputs[0]) {
    const Node* edit = rewriter.SoleProducer(edited);
    if (edit == nullptr || edit->op != Op::kUpdate) return {};
    edits.push_back(edit);
  }
  Value whole = node.inputs[0];
  for (auto edit = edits.rbegin(); edit != edits.rend(); ++edit) {
    whole = b.Update(whole, node.spec.Then((*edit)->spec), (*edit)->inputs[1]);
  }
  return whole;
}

Value SimplifyConcat(const Node& node, Rewriter& rewriter) {
  const auto axis = static_cast<int>(node.ints[0]);
  if (const Value view = JoinViews(rewriter.builder(), node.inputs, axis))
    return view;
  // Flattening a long chain of appends would take quadratic time.
  constexpr size_t kMostParts = 64;
  Values parts;
  for (const Value part : node.inputs) {
    const Node* inner = rewriter.SoleProducer(part);
    if (inner != nullptr && inner->op == Op::kConcat &&
        inner->ints == node.ints && inner->inputs.size() < kMostParts) {
      parts.insert(parts.end(), inner->inputs.begin(), inner->inputs.end());
    } else {
      parts.push_back(part);
    }
  }
  return parts == node.inputs ? Value()
                              : rewriter.builder().Concat(parts, axis);
}

// Indexing an axis of size 1 can only pick its one element, or fail.
Value SimplifyGather(const Node& node, ir::Builder& b) {
  const Value data = node.inputs[0];
  const Value indices = node.inputs[1];
  if (indices.dim(-1) != 1 || data.dim(0) != 1) return {};
  b.CheckRange(indices, -1, 0, "index");
  return b.BroadcastTo(b.Squeeze(data, 0), node.outputs[0].shape());
}

// Adds to `spec` the positions along `axis` that one coordinate of an index
// grid selects. False unless they surely are evenly spaced, and below `size`.
bool AddCoordinate(ir::Builder& b, Value coordinate, int axis, const Expr& size,
                   ViewSpec& spec) {
  const Node* view = coordinate.node();
  if (view == nullptr || view->op != Op::kView) return false;
  const auto moves = [](const ViewSpec::Axis& each) {
    return each.source >= 0;
  };
  const auto moving = std::ranges::find_if(view->spec.axes, moves);
  if (std::ranges::count_if(view->spec.axes, moves) > 1) return false;
  const ViewSpec::Axis along =
      moving != view->spec.axes.end() ? *moving : ViewSpec::Axis{1};
  const Value numbers = view->inputs[0];
  Expr step = along.step;
  if (numbers.node() != nullptr && numbers.node()->Is(Opcode::kIota)) {
    if (numbers.dim(0) != size || !step.IsConstant()) return false;
    spec.starts[axis] = view->spec.starts[0];
  } else {
    const auto known = b.View(numbers, {view->spec.starts, {along}}).AsInts();
    const auto fits = [&](int64_t index) {
      return index >= 0 && index < size.bounds().low;
    };
    if (!known || known->empty() || !std::ranges::all_of(*known, fits))
      return false;
    spec.starts[axis] = known->front();
    step = known->size() > 1 ? (*known)[1] - known->front() : 1;
    if (step == 0 ||
        std::ranges::adjacent_find(*known, [&](int64_t x, int64_t y) {
          return y - x != step;
        }) != known->end())
      return false;
  }
  if (along.source < 0) return true;
  ViewSpec::Axis& placed = spec.axes[moving - view->spec.axes.begin()];
  return std::exchange(placed, {placed.size, axis, step}).source < 0;
}

// ONNX spells a write to a slice as a scatter with a grid of indices.
Value ScatterAsUpdate(const Node& node, ir::Builder& b) {
  const Value data = node.operand(scatter::kData);
  const Value indices = node.operand(scatter::kIndices);
  const Node* grid = indices.node();
  const bool is_joined = grid != nullptr && grid->op == Op::kConcat &&
                         grid->ints[0] == indices.rank() - 1;
  const Values coordinates = is_joined ? grid->inputs : Values{indices};
  if (node.ints[scatter::kMode] != scatter::kAssign ||
      indices.dim(-1) != std::ssize(coordinates))
    return {};
  ViewSpec spec = {.starts = Shape(data.rank())};
  for (int axis = 0; axis + 1 < indices.rank(); ++axis)
    spec.axes.push_back({indices.dim(axis)});
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axis >= coordinates.size()) {
      spec.axes.push_back({data.dim(axis), axis});
    } else if (!AddCoordinate(b, coordinates[axis], axis, data.dim(axis),
                              spec)) {
      return {};
    }
  }
  const auto repeats = [](const ViewSpec::Axis& each) {
    return each.source < 0 && each.size != 1;
  };
  if (std::ranges::any_of(spec.axes, repeats)) return {};
  return b.Update(data, spec, node.operand(scatter::kUpdates));
}

}  // namespace

void SimplifyMoves(Node& node, Rewriter& rewriter) {
  if (node.op == Op::kUpdate) {
    rewriter.Replace(node.outputs[0], FlattenUpdate(node, rewriter));
  } else if (node.op == Op::kConcat) {
    rewriter.Replace(node.outputs[0], SimplifyConcat(node, rewriter));
  } else if (node.Is(Opcode::kScatter)) {
    rewriter.Replace(node.outputs[0],
                     ScatterAsUpdate(node, rewriter.builder()));
  } else if (node.Is(Opcode::kGather)) {
    rewriter.Replace(node.outputs[0], SimplifyGather(node, rewriter.builder()));
  }
}

}  // namespace rnnvm::passes
