#include "compiler/passes/roll/timeline.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <set>

#include "compiler/ir/unrolled.h"

namespace rnnvm::passes {

std::vector<RowViews> FindRowViews(const ir::Graph& graph) {
  struct Family {
    std::set<int64_t> positions;
    std::vector<const Node*> views;
  };
  std::map<std::pair<int, int>, Family> families;  // By tensor and axis.
  for (const Node* node : graph.body.nodes) {
    if (node->op != Op::kView) continue;
    const Value whole = node->inputs[0];
    for (const ir::RowPosition& row :
         ir::RowPositions(graph, whole.shape(), node->spec)) {
      Family& family = families[{whole.id(), row.axis}];
      family.positions.insert(row.position);
      family.views.push_back(node);
    }
  }
  std::vector<RowViews> found;
  for (const auto& [key, family] : families) {
    const Expr length = family.views[0]->inputs[0].dim(key.second);
    const int64_t count = AsExported(graph, length).constant_term();
    if (!ir::CoversAxis(family.positions.size(), count)) continue;
    auto rows = std::ranges::find(found, length, &RowViews::length);
    if (rows == found.end())
      rows = found.insert(rows, {length, static_cast<int>(count)});
    for (const Node* view : family.views) rows->axes.emplace(view, key.second);
  }
  return found;
}

Timeline::Timeline(const ir::Graph& graph, const RowViews& rows,
                   bool is_reversed)
    : rows_(rows),
      is_reversed_(is_reversed),
      nodes_(rows.count),
      roles_(rows.count) {
  std::vector<int> read_symbols;  // Those that steps read from tensors.
  for (const Node* node : graph.body.nodes) {
    Place place;
    ForEachUse(
        *node, [&](Value x) { place.step = std::max(place.step, StepOf(x)); },
        [&](const Expr& x) {
          if (x.KnownAtBind()) return;
          for (const int symbol : read_symbols) {
            if (x.Uses(symbol)) place.step = count() - 1;
          }
        });
    // The rows of an earlier loop's result wait until that loop is rolled.
    if (const auto row = rows.axes.find(node);
        row != rows.axes.end() && place.step == kInvariant) {
      const auto position = static_cast<int>(
          AsExported(graph, node->spec.starts[row->second]).constant_term());
      place = {is_reversed ? count() - 1 - position : position, row->second};
    }
    if (place.step == kInvariant) continue;
    // What joins the steps comes after them, even if the last row is unused.
    if (node->op == Op::kConcat && node->inputs.size() == count() &&
        std::abs(StepOf(node->inputs.front()) - StepOf(node->inputs.back())) >=
            count() - 1)
      place.step = count() - 1;
    for (const Expr& symbol : node->defines)
      read_symbols.push_back(symbol.AsSymbol().value_or(-1));
    place.reads_state = std::ranges::any_of(node->inputs, [&](Value x) {
      return StepOf(x) != kInvariant &&
             (StepOf(x) < place.step || ReadsState(x));
    });
    place.role = RoleOf(*node, place);
    // Nodes that differ only in what they take from earlier steps go by order.
    while (!roles_[place.step].emplace(place.role, node).second)
      place.role.Mix(1);
    places_[node] = place;
    nodes_[place.step].push_back(node);
  }
}

ir::Fingerprint Timeline::RoleOf(const Node& node, const Place& place) const {
  ir::Fingerprint role;
  role.Mix(static_cast<uint64_t>(node.op));
  role.Mix(static_cast<uint64_t>(node.opcode));
  for (const int64_t x : node.ints) role.Mix(x);
  for (const float x : node.floats) role.Mix(std::bit_cast<uint32_t>(x));
  for (int axis = 0; axis < node.spec.starts.size(); ++axis) {
    if (axis != place.row_axis) role.Mix(node.spec.starts[axis].fingerprint());
  }
  for (const ViewSpec::Axis& axis : node.spec.axes) role.Mix(axis.source);
  for (const Value input : node.inputs) {
    const int step = StepOf(input);
    if (step == place.step) {
      role.Mix(places_.at(input.node()).role);
    } else if (step == kInvariant && input && !input.data()->elements) {
      role.Mix(input.id());
    }
  }
  return role;
}

int Timeline::StepOf(const Node* node) const {
  const auto place = places_.find(node);
  return place == places_.end() ? kInvariant : place->second.step;
}

int Timeline::RowAxis(const Node* node) const {
  const auto place = places_.find(node);
  return place == places_.end() ? -1 : place->second.row_axis;
}

bool Timeline::ReadsState(Value value) const {
  return places_.at(value.node()).reads_state;
}

Value Timeline::Counterpart(Value value, int step) const {
  const Values& outputs = value.node()->outputs;
  const auto other = roles_[step].find(places_.at(value.node()).role);
  if (other == roles_[step].end() ||
      other->second->outputs.size() != outputs.size())
    return {};
  const Value found =
      other->second
          ->outputs[std::ranges::find(outputs, value) - outputs.begin()];
  return found.shape() == value.shape() && found.dtype() == value.dtype()
             ? found
             : Value();
}

}  // namespace rnnvm::passes
