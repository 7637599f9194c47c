// Branches and loops.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

Values Tensors(Builder& b, std::span<const Item> items, const char* what) {
  Values values;
  for (const Item& item : items) {
    if (!item.tensor && b.ok()) Refuse(b, what, " must be tensors");
    values.push_back(item.tensor);
  }
  return values;
}

// A sequence crosses a loop or a branch as one tensor.
Value Stacked(Builder& b, const Item& item) {
  if (item.is_none)
    return b.Refuse(
        "whether an optional value is empty is decided while running. Start it "
        "as zeros, or compile the TorchScript file.");
  if (!item.sequence) return item.tensor;
  if (item.carried_id != 0)
    return b.Refuse(
        "a loop reads a sequence only from inside a subgraph. Carry the "
        "elements as a tensor.");
  if (item.sequence->pieces.empty()) {
    return b.Refuse(
        "a sequence that is empty here can only be appended to, in every step "
        "of one loop. Start it with an element.");
  }
  return item.sequence->Stack(b, 0);
}

Item Unstacked(Value value, bool is_sequence) {
  return is_sequence ? SequenceItem({{{value, /*is_stacked=*/true}}}) : value;
}

Items If(NodeContext& n) {
  const Expr condition = n.b.ToExpr(n.Input(0));
  const Graph* then_branch = n.Subgraph("then_branch");
  const Graph* else_branch = n.Subgraph("else_branch");
  if (!n.b.ok()) return {};
  if (const auto known = n.b.Decide(condition))
    return n.Build(*known ? *then_branch : *else_branch, {});
  std::set<size_t> sequences;
  const auto build = [&](const Graph& branch) {
    Values values;
    for (const Item& item : n.Build(branch, {})) {
      if (item.sequence) sequences.insert(values.size());
      values.push_back(Stacked(n.b, item));
    }
    return values;
  };
  Items results;
  for (const Value value : n.b.If(
           condition, [&] { return build(*then_branch); },
           [&] { return build(*else_branch); })) {
    results.push_back(Unstacked(value, sequences.contains(results.size())));
  }
  return results;
}

// Whether the body does nothing with the sequence `name` but append to it, and
// hand it on as `result`.
bool OnlyAppends(const Graph& body, const std::string& name,
                 const std::string& result) {
  std::set<std::string> versions = {name};
  for (const Node& node : body.nodes) {
    if (node.inputs.empty() || !versions.contains(node.inputs[0])) continue;
    if (node.op != "Identity" &&
        !(node.op == "SequenceInsert" && node.inputs.size() == 2))
      return false;
    versions.insert(node.outputs.begin(), node.outputs.end());
  }
  return versions.contains(result);
}

// An append-only sequence becomes a scan output of the IR loop. Any other
// sequence is carried as one tensor, which may grow.
class LoopLowering {
 public:
  LoopLowering(NodeContext& n, const Graph& body) : n_(n), body_(body) {
    for (int index = 2; index < n.input_count(); ++index)
      start_.push_back(n.ItemAt(index));
    appended_.resize(start_.size());
  }

  Items Lower() {
    Builder& b = n_.b;
    const Value count = n_.OptionalInput(0);
    const Value condition = n_.OptionalInput(1);
    if (!count && !condition)
      return b.Refuse(
          "it has neither a trip count nor a condition, so it never ends");
    if (body_.inputs.size() != start_.size() + 2 ||
        body_.outputs.size() <= start_.size()) {
      return b.Refuse(
          "the body's inputs and outputs do not match the carried values");
    }
    Values carried;
    for (size_t k = 0; k < start_.size(); ++k) {
      only_appended_.push_back(start_[k].sequence &&
                               OnlyAppends(body_, body_.inputs[k + 2].name,
                                           body_.outputs[k + 1].name));
      if (!only_appended_[k]) carried.push_back(Stacked(b, start_[k]));
    }
    const std::optional<Expr> trip_count =
        count ? std::optional(b.ToExpr(count)) : std::nullopt;
    const ir::LoopResult result =
        b.Loop(trip_count, condition ? b.ToExpr(condition) : 1, carried,
               [&](const Expr& step, const Values& values) {
                 return Step(step, values, static_cast<bool>(condition));
               });
    return b.ok() ? Collect(result) : Items();
  }

 private:
  // Some exporters declare the counter and the condition as vectors.
  Value AsDeclared(Value scalar, int input) {
    const auto& shape = body_.inputs[input].shape;
    return n_.b.Reshape(scalar, Shape(shape ? shape->size() : 0, 1));
  }

  ir::LoopStep Step(const Expr& number, const Values& carried,
                    bool has_condition) {
    Builder& b = n_.b;
    Items arguments = Values{AsDeclared(b.FromExpr(number), 0),
                             AsDeclared(b.Scalar(1, DType::kBool), 1)};
    auto next = carried.begin();
    for (size_t k = 0; k < start_.size(); ++k)
      arguments.push_back(
          only_appended_[k]
              ? SequenceItem({}, k + 1)
              : Unstacked(*next++, start_[k].sequence.has_value()));
    const Items results = n_.Build(body_, arguments);
    if (!b.ok()) return {};

    ir::LoopStep step;
    if (has_condition) step.proceed = b.ToExpr(results[0].tensor);
    for (size_t k = 0; k < start_.size(); ++k) {
      const Item& result = results[k + 1];
      if (!only_appended_[k]) {
        step.carried.push_back(Stacked(b, result));
      } else if (result.carried_id != k + 1) {
        b.Refuse("a loop can only append to a sequence that it carries");
      } else {
        appended_[k] = result.sequence->pieces.size();
        for (const Sequence::Piece& piece : result.sequence->pieces) {
          step.stacked.push_back(piece.value);
        }
      }
    }
    for (const Value value : Tensors(
             b, std::span(results).subspan(start_.size() + 1), "scan outputs"))
      step.stacked.push_back(value);
    return step;
  }

  Items Collect(const ir::LoopResult& result) {
    Items outputs = start_;
    auto carried = result.carried.begin();
    auto stacked = result.stacked.begin();
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (only_appended_[k]) {
        outputs[k].sequence->AppendSteps(
            n_.b, Values(stacked, stacked + appended_[k]));
        stacked += appended_[k];
      } else {
        outputs[k] = Unstacked(*carried++, start_[k].sequence.has_value());
      }
    }
    outputs.insert(outputs.end(), stacked, result.stacked.end());
    return outputs;
  }

  NodeContext& n_;
  const Graph& body_;
  Items start_;
  std::vector<bool> only_appended_;
  std::vector<size_t> appended_;  // Per step, for each of start_.
};

Items Loop(NodeContext& n) {
  const Graph* body = n.Subgraph("body");
  return body == nullptr ? Items() : LoopLowering(n, *body).Lower();
}

std::vector<int64_t> ScanList(NodeContext& n, const char* name, size_t count) {
  std::vector<int64_t> list = n.Ints(name, std::vector<int64_t>(count));
  n.b.CheckEqual(list.size(), count, absl::StrCat("the length of ", name));
  list.resize(count);
  return list;
}

Items Scan(NodeContext& n) {
  Builder& b = n.b;
  if (n.opset() < 9)
    return b.Refuse(
        "opset 8's batched Scan is not supported. Convert the model with "
        "onnx.version_converter.");
  const Graph* body = n.Subgraph("body");
  Values states = n.InputsFrom(0);
  const int64_t scanned_count = n.Int("num_scan_inputs");
  if (!b.ok()) return {};
  if (scanned_count < 1 || scanned_count > states.size() ||
      body->outputs.size() + scanned_count < states.size()) {
    return b.Refuse("num_scan_inputs does not match the inputs and the body");
  }
  Values scanned(states.end() - scanned_count, states.end());
  states.resize(states.size() - scanned_count);
  const auto input_axes = ScanList(n, "scan_input_axes", scanned.size());
  const auto input_reversed =
      ScanList(n, "scan_input_directions", scanned.size());
  for (size_t k = 0; k < scanned.size(); ++k) {
    scanned[k] =
        b.MoveAxis(scanned[k], b.Axis(input_axes[k], scanned[k].rank()), 0);
    if (input_reversed[k] != 0) scanned[k] = b.Flip(scanned[k], 0);
    b.CheckEqual(scanned[k].dim(0), scanned[0].dim(0),
                 absl::StrCat("the length of scan input ", k));
  }
  const ir::LoopResult result =
      b.Loop(scanned[0].dim(0), 1, states,
             [&](const Expr& step, const Values& carried) {
               Items arguments = carried;
               for (const Value sequence : scanned)
                 arguments.push_back(b.Select(sequence, 0, step));
               const Values results =
                   Tensors(b, n.Build(*body, arguments), "the body's results");
               const auto middle = results.begin() + states.size();
               return ir::LoopStep{.carried = {results.begin(), middle},
                                   .stacked = {middle, results.end()}};
             });
  if (!b.ok()) return {};
  Items outputs = result.carried;
  const auto output_axes =
      ScanList(n, "scan_output_axes", result.stacked.size());
  const auto output_reversed =
      ScanList(n, "scan_output_directions", result.stacked.size());
  for (size_t k = 0; k < result.stacked.size(); ++k) {
    const Value stacked = output_reversed[k] != 0 ? b.Flip(result.stacked[k], 0)
                                                  : result.stacked[k];
    outputs.push_back(
        b.MoveAxis(stacked, 0, b.Axis(output_axes[k], stacked.rank())));
  }
  return outputs;
}

}  // namespace

void AddControlOperators(OperatorTable& table) {
  table["If"] = If;
  table["Loop"] = Loop;
  table["Scan"] = Scan;
}

}  // namespace rnnvm::compiler::onnx
