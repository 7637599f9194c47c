// Branches, loops, and the sequences that loops fill.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/import/common/layout.h"
#include "compiler/import/common/limits.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

Item SequenceItem(Sequence sequence, int carried_id = 0) {
  Item item;
  item.sequence = std::move(sequence);
  item.carried_id = carried_id;
  return item;
}

Values Tensors(Builder& b, std::span<const Item> items, const char* what) {
  Values values;
  for (const Item& item : items) {
    if (!item.tensor && b.ok())
      b.Refuse(absl::StrCat(what, " must be tensors"));
    values.push_back(item.tensor);
  }
  return values;
}

Items If(NodeContext& n) {
  const Expr condition = n.b.ToExpr(n.Input(0));
  const Graph* then_branch = n.Subgraph("then_branch");
  const Graph* else_branch = n.Subgraph("else_branch");
  if (!n.b.ok()) return {};
  if (const auto known = n.b.Decide(condition))
    return n.Build(*known ? *then_branch : *else_branch, {});
  const auto arm = [&](const Graph* branch) {
    return [&n, branch] {
      return Tensors(n.b, n.Build(*branch, {}),
                     "the results of a branch that is chosen while running");
    };
  };
  return n.b.If(condition, arm(then_branch), arm(else_branch));
}

// Carries tensors as they are. A sequence may only be appended to, and what
// each step appends is stacked.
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
    for (const Item& item : start_) {
      if (!item.sequence) carried.push_back(item.tensor);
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
      arguments.push_back(start_[k].sequence ? SequenceItem({}, k + 1)
                                             : *next++);
    const Items results = n_.Build(body_, arguments);
    if (!b.ok()) return {};

    ir::LoopStep step;
    if (has_condition) step.proceed = b.ToExpr(results[0].tensor);
    for (size_t k = 0; k < start_.size(); ++k) {
      const Item& result = results[k + 1];
      if (!start_[k].sequence) {
        step.carried.push_back(result.tensor);
      } else if (result.carried_id != k + 1) {
        b.Refuse("a loop can only append to a sequence that it carries");
      } else {
        appended_[k] = result.sequence->pieces.size();
        for (const Sequence::Piece& piece : result.sequence->pieces) {
          if (piece.is_run)
            b.Refuse(
                "nested loops cannot append to one sequence. Stack the inner "
                "loop's results first.");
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
      if (outputs[k].sequence) {
        outputs[k].sequence->AppendSteps(
            n_.b, Values(stacked, stacked + appended_[k]));
        stacked += appended_[k];
      } else {
        outputs[k] = *carried++;
      }
    }
    outputs.insert(outputs.end(), stacked, result.stacked.end());
    return outputs;
  }

  NodeContext& n_;
  const Graph& body_;
  Items start_;
  std::vector<size_t> appended_;  // By each step, to each of start_.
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

Items SequenceOf(const Values& elements) {
  Sequence sequence;
  for (const Value element : elements) sequence.pieces.push_back({element});
  return {SequenceItem(std::move(sequence))};
}

Items SequenceEmpty(NodeContext& n) {
  n.Ignore("dtype");  // The elements bring their own.
  return SequenceOf({});
}

// The index of the piece at a known position, which may be the length.
size_t PieceIndex(NodeContext& n, const Sequence& sequence, Value position,
                  int64_t highest) {
  const auto length = sequence.Length().AsConstant();
  const auto known = n.b.ToExpr(position).AsConstant();
  if (!known || length != sequence.pieces.size() ||
      std::any_of(sequence.pieces.begin(), sequence.pieces.end(),
                  [](const auto& piece) { return piece.is_run; })) {
    n.b.Refuse(
        "the position and the sequence's length must be known while compiling");
    return 0;
  }
  const int64_t index = *known < 0 ? *known + *length : *known;
  if (index < 0 || index > highest)
    n.b.Fail(absl::StrCat("position ", *known, " is outside the sequence"));
  return index;
}

Items SequenceInsert(NodeContext& n) {
  Item item = n.ItemAt(0);
  if (!item.sequence) return n.b.Refuse("input 0 must be a sequence");
  auto& pieces = item.sequence->pieces;
  const Value position = n.OptionalInput(2);
  const size_t index =
      position ? PieceIndex(n, n.SequenceInput(0), position, pieces.size())
               : pieces.size();
  if (n.b.ok()) pieces.insert(pieces.begin() + index, {n.Input(1)});
  return {item};
}

Items SequenceErase(NodeContext& n) {
  Sequence sequence = n.SequenceInput(0);
  const Value position = n.OptionalInput(1);
  const size_t index =
      PieceIndex(n, sequence, position ? position : n.b.FromExpr(-1),
                 static_cast<int64_t>(sequence.pieces.size()) - 1);
  if (n.b.ok()) sequence.pieces.erase(sequence.pieces.begin() + index);
  return {SequenceItem(std::move(sequence))};
}

Items SplitToSequence(NodeContext& n) {
  Builder& b = n.b;
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", 0, x.rank());
  const bool keep = n.Flag("keepdims", true);
  const Value split = n.OptionalInput(1);
  if (split && split.rank() > 0)
    return SequenceOf(Split(b, x, axis, b.ToExprs(split)));
  const Expr part = split ? b.ToExpr(split) : 1;
  if (part == 1) {
    const Value run = b.MoveAxis(x, axis, 0);
    return {SequenceItem({{{split || keep ? b.Unsqueeze(run, axis + 1) : run,
                            /*is_run=*/true}}})};
  }
  const auto known = ir::AsConstants({x.dim(axis), part});
  if (!known || (*known)[1] < 1 || (*known)[0] / (*known)[1] > kMaxListLength) {
    return b.Refuse(
        "the number of parts must be known while compiling. Fix the size with "
        "--input.");
  }
  std::vector<Expr> sizes;
  for (int64_t left = (*known)[0]; left > 0; left -= (*known)[1])
    sizes.push_back(Min(left, part));
  return SequenceOf(Split(b, x, axis, sizes));
}

Value ConcatFromSequence(NodeContext& n) {
  const Sequence sequence = n.SequenceInput(0);
  const int axis = std::clamp<int64_t>(n.Int("axis"), -kernels::kMaxRank - 1,
                                       kernels::kMaxRank);
  return n.Flag("new_axis") ? sequence.Stack(n.b, axis)
                            : sequence.Concat(n.b, axis);
}

}  // namespace

void AddControlOperators(OperatorTable& table) {
  table["ConcatFromSequence"] = ConcatFromSequence;
  table["If"] = If;
  table["Loop"] = Loop;
  table["Scan"] = Scan;
  table["SequenceAt"] = [](NodeContext& n) {
    return n.SequenceInput(0).At(n.b, n.b.ToExpr(n.Input(1)));
  };
  table["SequenceConstruct"] = [](NodeContext& n) {
    return SequenceOf(n.InputsFrom(0));
  };
  table["SequenceEmpty"] = SequenceEmpty;
  table["SequenceErase"] = SequenceErase;
  table["SequenceInsert"] = SequenceInsert;
  table["SequenceLength"] = [](NodeContext& n) {
    return n.b.FromExpr(n.SequenceInput(0).Length());
  };
  table["SplitToSequence"] = SplitToSequence;
}

}  // namespace rnnvm::compiler::onnx
