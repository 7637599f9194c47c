// Replaces a value that a counted loop carries by one operation on the whole
// sequence: a carried cell by a layer, and a write of each row by one update.

#include <array>

#include "compiler/passes/hoister.h"
#include "compiler/passes/patterns.h"

namespace rnnvm::passes {
namespace {

Value BehindUnitView(Value value) {
  return IsUnitView(value.node()) ? value.node()->inputs[0] : value;
}

}  // namespace

// The index of the loop variable that is `now` in this step and `next` in the
// following one, if nothing else reads `now`; else -1.
int Hoister::CarriedPosition(Value now, Value next) const {
  const Value param = BehindUnitView(now);
  const auto k = std::ranges::find(body_.params, param) - body_.params.begin();
  const bool is_carried = k < body_.params.size() && now.data()->uses == 1 &&
                          param.data()->uses == 1 &&
                          IsInvariant(param.shape()) &&
                          BehindUnitView(body_.results[k]) == next;
  return is_carried ? static_cast<int>(k) : -1;
}

// y[t] = row, for each t.
bool Hoister::MoveUpdate(const Node& node) {
  const int k = CarriedPosition(node.inputs[0], node.outputs[0]);
  const std::optional<ViewSpec> spec = OverSteps(node.spec);
  if (k < 0 || node.inputs[0] != body_.params[k] ||
      node.outputs[0].data()->uses > 1 || body_.results[k] != node.outputs[0] ||
      !spec) {
    return false;
  }
  const ViewSpec::Axis& along = spec->axes[0];
  if (along.source < 0 || !along.step.IsConstant() ||
      std::ranges::count(spec->axes, along.source, &ViewSpec::Axis::source) >
          1) {
    return false;
  }
  if (const Value rows = AllRows(node.inputs[1])) {
    rewriter_.Replace(loop_.outputs[k],
                      outside_.Update(loop_.inputs[k], *spec, rows));
    return true;
  }
  // Stacking the rows is free only if they make up the whole tensor.
  if (!spec->IsPermutationOf(loop_.inputs[k].shape())) return false;
  buffers_.push_back(
      {loop_.inputs[k], loop_.outputs[k], *spec, node.inputs[1]});
  return true;
}

// The loop stacks the rows instead. A rule adds nodes only in front of its own,
// so the loop moves to a new node, and the old one is left with the buffers.
void Hoister::FillBuffersAfterwards() {
  ir::Graph& graph = outside_.graph();
  Node& loop = *graph.NewNode();
  loop = std::exchange(loop_, {});
  for (const Buffer& buffer : buffers_) {
    body_.results.push_back(buffer.row);
    loop.outputs.push_back(
        graph.NewValue(buffer.row.dtype(), buffer.spec.shape()));
    loop_.outputs.push_back(buffer.filled);
  }
  for (const Value output : loop.outputs) output.data()->node = &loop;
  outside_.Adopt(&loop);
  auto rows = loop.outputs.end() - std::ssize(buffers_);
  for (const Buffer& buffer : buffers_) {
    rewriter_.Replace(buffer.filled,
                      outside_.Update(buffer.initial, buffer.spec, *rows++));
  }
}

bool Hoister::MoveRecurrence(const Node& node) {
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

}  // namespace rnnvm::passes
