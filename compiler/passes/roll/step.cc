#include "compiler/passes/roll/step.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "compiler/ir/constants.h"
#include "compiler/passes/rewriter.h"
#include "schema/map_code.h"

namespace rnnvm::passes {
namespace {

bool HaveEqualElements(const Tensor& a, const Tensor& b) {
  if (a.data == b.data && a.strides == b.strides) return true;
  return std::ranges::equal(
      ir::ReadElements<double>(a), ir::ReadElements<double>(b),
      [](double x, double y) {
        return std::bit_cast<uint64_t>(x) == std::bit_cast<uint64_t>(y);
      });
}

// The function of a map that applies just one, to f32.
std::optional<Function> FunctionOf(const Node& node) {
  if (!node.Is(Opcode::kMap)) return std::nullopt;
  const MapCode code(node);
  if (code.empty() || code.domain() != Domain::kFloat) return std::nullopt;
  for (size_t k = 0; k + 1 < code.size(); ++k) {
    if (code[k].function != Function::kConstant) return std::nullopt;
  }
  return code[code.size() - 1].function;
}

// The inputs, and for such a map the numbers among its operands too.
Values AllOperands(ir::Builder& b, const Node& node) {
  const std::optional<Function> function = FunctionOf(node);
  if (!function) return node.inputs;
  const MapCode code(node);
  Values slots = node.inputs;
  for (size_t k = 0; k + 1 < code.size(); ++k)
    slots.push_back(b.Scalar(code.ValueOf<float>(code[k])));
  Values operands;
  for (int k = 0; k < InfoOf(*function).operands; ++k)
    operands.push_back(slots[code[code.size() - 1].slots[k]]);
  return operands;
}

// Goes through the methods that the importer called, so that a known state
// folds away as it did then.
Values Rebuild(ir::Builder& b, const Node& original, Node node) {
  std::vector<ir::Builder::TensorType> types;
  for (const Value output : original.outputs)
    types.push_back({output.dtype(), output.shape()});
  if (node.op == Op::kView) return {b.View(node.inputs[0], node.spec)};
  if (node.op == Op::kReshape && node.inputs[0].dtype() == types[0].dtype)
    return {b.Reshape(node.inputs[0], types[0].shape)};
  if (const std::optional<Function> function = FunctionOf(node)) {
    const Value result = b.Map(*function, AllOperands(b, node));
    return {b.BroadcastTo(result, types[0].shape)};
  }
  if (node.Is(Opcode::kMap) && MapCode(node).empty() &&
      node.inputs[0].AsUniform())
    return {b.Cast(node.inputs[0], types[0].dtype)};
  return b.Emit(std::move(node), types);
}

bool DoTheSame(const Node& a, const Node& b) {
  return a.op == b.op && a.opcode == b.opcode && a.spec == b.spec &&
         FunctionOf(a) == FunctionOf(b) &&
         (FunctionOf(a) || a.inputs.size() == b.inputs.size());
}

}  // namespace

Value ConstantPool::Intern(Value value) {
  if (!value.is_constant() || Product(value.shape()) == 0) return value;
  const Tensor tensor = value.AsTensor();
  ir::Fingerprint key;
  key.Mix(static_cast<uint64_t>(value.dtype()));
  for (const Expr& size : value.shape()) key.Mix(size.fingerprint());
  // A corner tells most constants apart, without reading all the weights.
  Tensor corner = tensor;
  for (int axis = 0; axis < corner.rank; ++axis)
    corner.sizes[axis] = std::min<int64_t>(corner.sizes[axis], 2);
  for (const double x : ir::ReadElements<double>(corner))
    key.Mix(std::bit_cast<uint64_t>(x));
  Values& bucket = buckets_[key];
  for (const Value other : bucket) {
    if (value.is_float() ? HaveEqualElements(tensor, other.AsTensor())
                         : value.AsInts() == other.AsInts())
      return other;
  }
  return bucket.emplace_back(value);
}

std::optional<Step> Step::Extract(const Timeline& timeline, int number,
                                  bool starts_early) {
  Step step(timeline, number);
  std::set<int> seen;
  for (const Node* node : timeline.NodesOf(number)) {
    if (!node->blocks.empty() || !node->defines.empty()) return std::nullopt;
    for (const Value input : node->inputs) step.Take(input, starts_early, seen);
    if (!node->outputs.empty()) step.nodes_.push_back(node);
  }
  // A value from further back is handed on through the steps between.
  Values handed_on;
  for (size_t k = 0; k < step.slots_.size(); ++k) {
    const Value taken = step.slots_[k];
    const Value next = timeline.Counterpart(taken, timeline.StepOf(taken) + 1);
    if (!next) return std::nullopt;
    step.Take(next, /*starts_early=*/false, seen);
    handed_on.push_back(next);
  }
  for (const Node* node : step.nodes_) {
    const bool reads_state = std::ranges::any_of(node->inputs, [&](Value x) {
      return step.SlotOf(x) >= 0 && step.ReadsState(step.SlotOf(x));
    });
    for (const Value output : node->outputs) step.AddSlot(output, reads_state);
  }
  for (const Value next : handed_on) step.results_.push_back(step.SlotOf(next));
  return step;
}

// Whether the value is work on the state that only the next step needs. The
// last step has no such work, and it takes in no row.
bool Step::StartsNextStep(Value value, int& visits_left) const {
  const auto is_in_last_step = [&](Value x) {
    return static_cast<bool>(timeline_->Counterpart(x, timeline_->count() - 1));
  };
  const Node& maker = *value.node();
  Values varying = maker.inputs;
  std::erase_if(varying, [&](Value x) {
    return timeline_->StepOf(x) == Timeline::kInvariant;
  });
  if (--visits_left < 0 || varying.empty() || maker.outputs.size() != 1 ||
      !maker.blocks.empty() || is_in_last_step(value))
    return false;
  return varying.size() == 1 || std::ranges::all_of(varying, [&](Value x) {
           return timeline_->ReadsState(x) &&
                  (is_in_last_step(x) || StartsNextStep(x, visits_left));
         });
}

// Makes a value of an earlier step available: carried, or computed from those
// that are.
void Step::Take(Value value, bool starts_early, std::set<int>& seen) {
  const int step = timeline_->StepOf(value);
  if (step == Timeline::kInvariant || step == number_ ||
      !seen.insert(value.id()).second)
    return;
  constexpr int kMostVisits = 1024;  // Bounds both recursions.
  int visits_left = kMostVisits - static_cast<int>(seen.size());
  if (!starts_early || !StartsNextStep(value, visits_left))
    return AddSlot(value, /*reads_state=*/true);
  for (const Value input : value.node()->inputs)
    Take(input, starts_early, seen);
  nodes_.push_back(value.node());
}

void Step::AddSlot(Value value, bool reads_state) {
  slot_of_[value.id()] = static_cast<int>(slots_.size());
  slots_.push_back(value);
  reads_state_.push_back(reads_state);
}

int Step::SlotOf(Value value) const {
  const auto slot = slot_of_.find(value.id());
  return slot == slot_of_.end() ? -1 : slot->second;
}

Value Step::BuildRow(ir::Builder& b, const Node& row, const Expr& t) const {
  ViewSpec spec = row.spec;
  Expr& start = spec.starts[timeline_->RowAxis(&row)];
  if (!timeline_->is_reversed()) {
    start = start + (t - number_);
  } else if (start.IsConstant() && !t.IsConstant()) {
    start = timeline_->length() - 1 - t;  // The export froze the last position.
  } else {
    start = start - (t - number_);
  }
  return b.View(row.inputs[0], spec);
}

Values Step::Build(ir::Builder& b, ConstantPool& pool, const Expr& t,
                   const Values& carried) const {
  Values built = carried;
  for (const Node* original : nodes_) {
    b.SetSource(original->source);
    if (timeline_->RowAxis(original) >= 0) {
      built.push_back(BuildRow(b, *original, t));
      continue;
    }
    Node node = Blank(*original);
    for (Value& input : node.inputs) {
      if (SlotOf(input) >= 0) input = pool.Intern(built[SlotOf(input)]);
    }
    const Values outputs = Rebuild(b, *original, std::move(node));
    built.insert(built.end(), outputs.begin(), outputs.end());
  }
  return built;
}

Values Step::GuessCarried(ir::Builder& b, int t,
                          std::vector<std::pair<Value, Value>> known) const {
  Values carried(results_.size());
  std::set<std::pair<int, int>> seen;
  // A few pairs for each slot, so that the time stays in proportion.
  const size_t most_pairs = known.size() + 16 * slots_.size();
  for (size_t k = 0; k < std::min(known.size(), most_pairs); ++k) {
    const auto [own, actual] = known[k];
    const int slot = SlotOf(own);
    if (slot < 0 || !ReadsState(slot) || !actual ||
        !seen.emplace(slot, actual.id()).second)
      continue;
    if (slot < carried.size()) {
      const bool fits = actual.shape() == own.shape() || actual.rank() == 0;
      if (!carried[slot] && fits && actual.dtype() == own.dtype() &&
          timeline_->StepOf(actual) < t)
        carried[slot] = b.BroadcastTo(actual, own.shape());
      continue;
    }
    const Values operands = AllOperands(b, *own.node());
    const std::optional<Function> function = FunctionOf(*own.node());
    if (actual.node() != nullptr && DoTheSame(*own.node(), *actual.node())) {
      const Values others = AllOperands(b, *actual.node());
      for (size_t j = 0; j < operands.size(); ++j)
        known.emplace_back(operands[j], others[j]);
    } else if (function == Function::kAdd || function == Function::kSub) {
      // The sum was folded, because a term was zero or both were numbers.
      for (const Value term : operands) {
        if (timeline_->StepOf(term) == number_ && !actual.AsUniform())
          known.emplace_back(term, actual);
      }
      if (actual.AsUniform() && operands[1].AsUniform()) {
        const Value sum = b.Scalar(*actual.AsUniform());
        const Value term = b.Scalar(*operands[1].AsUniform());
        known.emplace_back(operands[0], function == Function::kAdd
                                            ? b.Sub(sum, term)
                                            : b.Add(sum, term));
      }
    }
  }
  return carried;
}

}  // namespace rnnvm::passes
