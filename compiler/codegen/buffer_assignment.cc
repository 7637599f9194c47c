#include "compiler/codegen/buffer_assignment.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/ir/constants.h"
#include "compiler/ir/view_analysis.h"
#include "schema/map_code.h"

namespace rnnvm::codegen {

std::vector<ViewSpec> PartSpecs(const Node& concat) {
  std::vector<ViewSpec> specs;
  for (size_t k = 0; k < concat.inputs.size(); ++k) {
    specs.push_back(ViewSpec::Identity(concat.inputs[k].shape()));
    specs.back().starts[concat.ints[0]] = concat.scalars[k];
  }
  return specs;
}

bool IsPadding(const Node& node) {
  return node.op == Op::kUpdate && node.inputs[0].is_float() &&
         node.inputs[0].AsUniform();
}

int InPlaceOperands(const Node& node) {
  if (node.op == Op::kUpdate) return IsPadding(node) ? 0 : 1;
  if (!node.blocks.empty()) return static_cast<int>(node.inputs.size());
  return node.op == Op::kKernel ? CountLeading(node.record(), "uU") : 0;
}

BufferAssignment::BufferAssignment(const ir::Graph& graph, Writer& writer,
                                   bool shares)
    : writer_(writer),
      shares_(shares),
      layouts_(graph),
      lifetimes_(graph, layouts_),
      entries_(graph.value_count()) {}

void BufferAssignment::Claim(Value value, const Block& block,
                             const Node* consumer, Offer offer) {
  if (!shares_) return;
  // If the value is a reshape or a transpose, its source is offered the inverse
  // view of the destination.
  std::vector<const Node*> aliases;
  for (; value && lifetimes_.BlockOf(value) == &block && IsAlias(value.node());
       value = value.node()->inputs[0]) {
    const Node& alias = *value.node();
    if (alias.op == Op::kReshape && layouts_.Copies(alias)) break;
    if (alias.op == Op::kView &&
        !alias.spec.IsPermutationOf(alias.inputs[0].shape())) {
      return;
    }
    aliases.push_back(&alias);
  }
  if (value.node() == nullptr || lifetimes_.BlockOf(value) != &block) return;
  const bool dies =
      consumer != nullptr && lifetimes_.EndsBy(value, *consumer, 1);
  entries_[value.id()].offers.emplace_back(
      [aliases, dies,
       offer = std::move(offer)]() -> std::optional<Destination> {
        std::optional<Destination> destination = offer();
        if (!destination || (destination->overwritten && !dies))
          return std::nullopt;
        for (const Node* alias : aliases) {
          const Shape& shape = alias->inputs[0].shape();
          const std::optional<StridedView> place =
              alias->op == Op::kReshape
                  ? destination->place.Reshaped(shape)
                  : destination->place.Through(
                        InversePermutation(alias->spec, shape));
          if (!place) return std::nullopt;
          destination->place = *place;
        }
        return destination;
      });
}

// The destination of a node that has not been reached yet.
std::optional<Destination> BufferAssignment::Early(Value output) {
  constexpr int kLongestChain = 64;
  if (offer_depth_ > kLongestChain || !writer_.CanCompute(output.shape()))
    return std::nullopt;
  ++offer_depth_;
  Destination destination = DestinationOf(output);
  --offer_depth_;
  return destination;
}

void BufferAssignment::ClaimInputs(const Node& node, const Block& block) {
  const auto claim = [&](Value input, Value output, const auto& adjust) {
    Claim(input, block, &node, [this, output, adjust] {
      std::optional<Destination> destination = Early(output);
      return destination && adjust(*destination) ? destination : std::nullopt;
    });
  };
  const auto claim_window = [&](Value input, const ViewSpec& spec) {
    claim(input, node.outputs[0], [this, spec](Destination& whole) {
      whole.place = whole.place.Through(spec);
      return writer_.CanCompute(whole.place.offset);
    });
  };
  if (node.op == Op::kConcat) {
    const std::vector<ViewSpec> specs = PartSpecs(node);
    for (size_t k = 0; k < specs.size(); ++k)
      claim_window(node.inputs[k], specs[k]);
  } else if (IsPadding(node)) {
    claim_window(node.inputs[1], node.spec);
  } else if (node.op == Op::kReshape && layouts_.Copies(node)) {
    claim(node.inputs[0], node.outputs[0], [&node](Destination& whole) {
      const auto place = whole.place.Reshaped(node.inputs[0].shape());
      if (place) whole.place = *place;
      return place.has_value();
    });
  }
  for (int k = 0; k < InPlaceOperands(node); ++k) {
    if (!IsUpdatedInPlace(node, k)) continue;
    const Value last = entries_[node.outputs[k].id()].last_version;
    claim(node.inputs[k], last ? last : node.outputs[k],
          [](Destination& whole) { return whole.overwritten = true; });
  }
}

bool BufferAssignment::IsUpdatedInPlace(const Node& node, int position) const {
  const Value input = node.inputs[position];
  return input && input.shape() == node.outputs[position].shape() &&
         lifetimes_.EndsBy(input, node, 1);
}

void BufferAssignment::Enter(const Block& block) {
  // In a chain of in-place updates, each version takes the buffer of the last,
  // so the chain is never walked.
  for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
    for (int k = 0; k < InPlaceOperands(**node); ++k) {
      const Value input = (*node)->inputs[k];
      const Value output = (*node)->outputs[k];
      if (!IsUpdatedInPlace(**node, k) || lifetimes_.BlockOf(input) != &block)
        continue;
      const Value last = entries_[output.id()].last_version;
      entries_[input.id()].last_version = last ? last : output;
    }
  }
  for (const Node* node : block.nodes) ClaimInputs(*node, block);
}

void BufferAssignment::Leave(const Block& block) {
  for (const Node* node : block.nodes) {
    for (const Value output : node->outputs) entries_[output.id()] = {};
  }
}

// Whether the current node may start to write there.
bool BufferAssignment::IsVacant(const Destination& destination) const {
  const Value occupant = destination.occupant;
  if (!occupant || lifetimes_.EndsBy(occupant, *current_, 0)) return true;
  // In-place operands are read by one parallel copy, before the node writes.
  const auto starts =
      std::span(current_->inputs).first(InPlaceOperands(*current_));
  return lifetimes_.EndsBy(occupant, *current_, 1) &&
         std::ranges::any_of(starts, [&](Value input) {
           return input && lifetimes_.ShareMemory(input, occupant);
         });
}

// Whether `output` comes from the current node, a Map that is the last to read
// the destination, and reads each element there just before it writes it.
bool BufferAssignment::OverwritesOnlyItsOwn(
    Value output, const Destination& destination) const {
  if (output.node() != current_ || !current_->Is(Opcode::kMap)) return false;
  int reads = 0;
  for (const Value input : current_->inputs) {
    if (!lifetimes_.ShareMemory(input, destination.occupant)) continue;
    const std::optional<StridedView>& place = entries_[input.id()].place;
    if (!place || !place->SameAs(destination.place)) return false;
    ++reads;
  }
  return lifetimes_.EndsBy(destination.occupant, *current_, reads);
}

// Whether the producer of `output` can write to the destination without slowing
// down.
bool BufferAssignment::Suits(Value output,
                             const Destination& destination) const {
  const StridedView& place = destination.place;
  const Node& node = *output.node();
  if (writer_.TypeOf(place) != ir::StorageType(output.dtype())) return false;
  if (node.Is(Opcode::kMatMul) && node.inputs[1].rank() == 2 &&
      !AsMatrix(place, RowsThenColumns(StridedView::Dense(
                           0, output.shape(), layouts_.OrderOf(output))))) {
    return false;
  }
  // No layout is worth copying a whole tensor on every step of a loop.
  const bool edits = node.op != Op::kKernel && InPlaceOperands(node) > 0;
  if (edits ? destination.occupant && node.op != Op::kLoop
            : destination.is_appended_to && node.op == Op::kConcat) {
    return true;
  }
  const bool only_moves = node.op != Op::kKernel && node.op != Op::kLoop;
  if (output.rank() == 0 || (only_moves && output.data()->uses == 1))
    return true;
  const int inner = layouts_.OrderOf(output).back();
  return place.sizes[inner] == 1 || place.strides[inner] == 1;
}

Destination BufferAssignment::DestinationOf(Value output) {
  Entry& entry = entries_[output.id()];
  if (entry.destination) return *entry.destination;
  const auto accepted = [&]() -> Destination {
    for (const Offer& offer : entry.offers) {
      const std::optional<Destination> offered = offer();
      // A padding fills the whole buffer early, which would destroy a value
      // that still lives there.
      if (offered &&
          (IsVacant(*offered) || OverwritesOnlyItsOwn(output, *offered)) &&
          Suits(output, *offered) &&
          !(offered->occupant && IsPadding(*output.node()))) {
        return *offered;
      }
    }
    return {Allocate(ir::StorageType(output.dtype()), output.shape(),
                     layouts_.OrderOf(output))};
  };
  const Destination destination = accepted();
  entry.destination = destination;
  entry.place = destination.place;
  if (IsPadding(*output.node())) {
    const double fill = output.node()->inputs[0].AsUniform().value_or(0);
    const int reg = writer_.Weight(ir::DenseTensor(&fill, DType::kF64, {}),
                                   ir::StorageType(output.dtype()));
    Copy(destination.place, {reg, 0, output.shape(), Shape(output.rank())});
  }
  return destination;
}

void BufferAssignment::SetDestination(Value output, const StridedView& place) {
  entries_[output.id()].destination = {place};
  SetView(output, place);
}

void BufferAssignment::SetView(Value value, StridedView place) {
  entries_[value.id()].place = std::move(place);
}

StridedView BufferAssignment::ViewOf(Value value) {
  if (!value) return {};
  if (const auto& elements = value.data()->elements)
    return PlaceSizes(value, *elements);
  std::optional<StridedView>& place = entries_[value.id()].place;
  if (!place && value.is_constant()) place = PlaceConstant(value);
  return place.value_or(StridedView());
}

// Stores each distinct element once, in the order that the model had them, so
// that a tied weight and its transpose share their bytes.
StridedView BufferAssignment::PlaceConstant(Value constant) {
  const Tensor distinct = ir::WithoutRepeats(constant.AsTensor());
  StridedView source = {
      .sizes = {distinct.sizes.begin(), distinct.sizes.begin() + distinct.rank},
      .strides = {distinct.strides.begin(),
                  distinct.strides.begin() + distinct.rank}};
  const Order order = source.PhysicalOrder();
  Tensor sorted = distinct;
  for (int k = 0; k < distinct.rank; ++k) {
    sorted.sizes[k] = distinct.sizes[order[k]];
    sorted.strides[k] = distinct.strides[order[k]];
  }
  StridedView place = StridedView::Dense(writer_.Weight(sorted, distinct.dtype),
                                         source.sizes, order);
  for (int axis = 0; axis < distinct.rank; ++axis) {
    if (source.sizes[axis] == 1) place.strides[axis] = 0;
  }
  place.sizes = constant.shape();
  return place;
}

StridedView BufferAssignment::PlaceSizes(Value value,
                                         const std::vector<Expr>& elements) {
  const Order order = RowMajor(value.rank());
  StridedView wide = Allocate(DType::kI64, value.shape(), order);
  for (int k = 0; k < elements.size(); ++k) {
    writer_.Emit({Opcode::kWriteScalar,
                  {{wide.reg, k}},
                  {writer_.Compute(elements[k])}});
  }
  if (value.dtype() == DType::kI64) return wide;
  StridedView narrow = Allocate(value.dtype(), value.shape(), order);
  Copy(narrow, wide);
  return narrow;
}

StridedView BufferAssignment::Allocate(DType dtype, const Shape& shape,
                                       const Order& order, Storage storage) {
  const int reg = writer_.NewRegister(storage, dtype);
  writer_.Emit({Opcode::kAlloc, {}, {writer_.Compute(Product(shape))}, {reg}});
  return StridedView::Dense(reg, shape, order);
}

void BufferAssignment::Copy(const StridedView& to, const StridedView& from) {
  if (to.SameAs(from) || Product(to.sizes) == 0) return;
  if (writer_.TypeOf(to) == writer_.TypeOf(from)) {
    writer_.Emit({Opcode::kCopy, {to, from}});
    return;
  }
  const Domain domain = ir::DomainOf(writer_.TypeOf(from));
  writer_.Emit({Opcode::kMap, {to, from}, {}, MapEncoder(domain, 1).ints});
}

void BufferAssignment::CopyInParallel(std::vector<Move> moves) {
  // A source is saved first if its register is written before or as it is read.
  std::set<int> written;
  for (Move& move : moves) {
    if (move.to.SameAs(move.from)) continue;
    written.insert(move.to.reg);
    if (written.contains(move.from.reg))
      move.from = Duplicate(move.from, RowMajor(move.from.sizes.size()));
  }
  for (const Move& move : moves) {
    if (move.resizes && !move.to.SameAs(move.from)) {
      writer_.Emit({Opcode::kGrow,
                    {},
                    {writer_.Compute(Product(move.to.sizes))},
                    {move.to.reg}});
    }
    Copy(move.to, move.from);
  }
}

StridedView BufferAssignment::Duplicate(const StridedView& from,
                                        const Order& order) {
  StridedView copy =
      Allocate(ir::StorageType(writer_.TypeOf(from)), from.sizes, order);
  Copy(copy, from);
  return copy;
}

}  // namespace rnnvm::codegen
