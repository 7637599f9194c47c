// Branches and loops.

#include <algorithm>

#include "compiler/codegen/emitter.h"

namespace rnnvm::codegen {

struct Emitter::LoopFrame {
  bool counted = false;
  Scalar steps_taken;
  Scalar proceed;
  std::vector<Scalar> variables;
  // For each output.
  std::vector<StridedView> places;
  std::vector<bool> grows;
  std::vector<Order> orders;  // For outputs that grow.
};

namespace {

// A tensor that grows has its growing axis outermost, so that appending to it
// leaves the old elements where they are.
Order GrowthOrder(const Shape& before, const Shape& after) {
  Order order = RowMajor(before.size());
  std::ranges::stable_partition(
      order, [&](int axis) { return before[axis] != after[axis]; });
  return order;
}

StridedView RowOf(const StridedView& stacked, const Expr& step) {
  ViewSpec row = ViewSpec::Identity(stacked.sizes);
  row.starts[0] = step;
  row.axes.erase(row.axes.begin());
  return stacked.Through(row);
}

// The value between them, if `result` is a Map of a Map of `param`. A large
// state then stays in one place, and in the cache.
Value EditedOnTheWay(Value param, Value result) {
  const auto is_map = [](Value x) {
    return x.node() != nullptr && x.node()->Is(Opcode::kMap);
  };
  if (!param || !is_map(result)) return {};
  for (const Value input : result.node()->inputs) {
    if (is_map(input) && std::ranges::count(input.node()->inputs, param) > 0)
      return input;
  }
  return {};
}

// Whether `result` is `param` with more behind it along `axis`.
bool AppendsTo(Value result, Value param, int axis) {
  while (result.node() != nullptr && result.node()->op == Op::kConcat &&
         result.node()->ints[0] == axis) {
    result = result.node()->inputs[0];
  }
  return result == param;
}

}  // namespace

Scalar Emitter::NewVariable(const Expr& initial) {
  const Scalar variable = writer_.NewScalar();
  writer_.Emit({Opcode::kVariable, {}, {variable, writer_.Compute(initial)}});
  return variable;
}

void Emitter::Assign(Scalar variable, const Expr& value) {
  writer_.Emit({Opcode::kAssign, {}, {variable, writer_.Compute(value)}});
}

StridedView Emitter::AllocateGrowing(Value output, const Order& order) {
  const int reg =
      buffers_.Allocate(ir::StorageType(output.dtype()), {0}, {0}).reg;
  StridedView place = StridedView::Dense(reg, output.shape(), order);
  buffers_.SetView(output, place);
  return place;
}

StridedView Emitter::Grow(int reg, const Shape& shape, const Order& order) {
  writer_.Emit({Opcode::kGrow, {}, {writer_.Compute(Product(shape))}, {reg}});
  return StridedView::Dense(reg, shape, order);
}

void Emitter::EmitIf(const Node& node) {
  std::vector<StridedView> places = StartInPlace(node);
  const size_t carried = places.size();
  std::vector<bool> grows(carried);
  for (const Value output : std::span(node.outputs).subspan(carried)) {
    grows.push_back(!writer_.CanCompute(output.shape()));
    places.push_back(grows.back()
                         ? AllocateGrowing(output, RowMajor(output.rank()))
                         : buffers_.DestinationOf(output).place);
  }
  std::vector<Scalar> variables;
  variables.reserve(node.defines.size());
  for (size_t k = 0; k < node.defines.size(); ++k)
    variables.push_back(NewVariable(0));
  writer_.Emit({Opcode::kIf, {}, {writer_.Compute(node.scalars[0])}});
  for (const Block* arm : node.blocks) {
    // Within an arm, the output's sizes are those of the arm's result.
    const auto target = [&](size_t k) {
      StridedView place = places[k];
      place.sizes = arm->results[k].shape();
      return place;
    };
    for (size_t k = 0; k < places.size(); ++k) {
      if (grows[k]) continue;
      const Value param = k < carried ? arm->params[k] : Value();
      if (param) buffers_.SetView(param, places[k]);
      buffers_.Claim(arm->results[k], *arm, nullptr, [&, k, param] {
        return Destination{target(k), false, param};
      });
    }
    EmitBlock(*arm);
    writer_.SetSource(node.source);
    std::vector<Move> moves;
    for (size_t k = 0; k < places.size(); ++k) {
      const StridedView result = buffers_.ViewOf(arm->results[k]);
      moves.push_back({grows[k] ? Grow(places[k].reg, result.sizes,
                                       RowMajor(result.sizes.size()))
                                : target(k),
                       result});
    }
    buffers_.CopyInParallel(std::move(moves));
    for (size_t k = 0; k < variables.size(); ++k)
      Assign(variables[k], arm->scalar_results[k]);
    buffers_.Leave(*arm);
    writer_.Emit({arm == node.blocks[0] ? Opcode::kElse : Opcode::kEnd});
  }
  for (size_t k = 0; k < variables.size(); ++k)
    writer_.Define(node.defines[k], variables[k]);
}

void Emitter::EmitLoop(const Node& node) {
  const Block& body = *node.blocks[0];
  LoopFrame frame = {.counted =
                         node.scalars[1] == 1 && body.scalar_results[0] == 1};
  std::vector<Move> starts;
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    const Value output = node.outputs[k];
    const bool carried = k < node.inputs.size();
    const bool grows =
        carried ? output.shape() != node.inputs[k].shape() : !frame.counted;
    const Order order =
        carried ? GrowthOrder(node.inputs[k].shape(), output.shape())
                : RowMajor(output.rank());
    const StridedView place = grows ? AllocateGrowing(output, order)
                                    : buffers_.DestinationOf(output).place;
    frame.places.push_back(place);
    frame.grows.push_back(grows);
    frame.orders.push_back(order);
    if (!carried) continue;
    const StridedView initial = buffers_.ViewOf(node.inputs[k]);
    starts.push_back(
        {grows ? Grow(place.reg, initial.sizes, order) : place, initial});
    buffers_.SetView(
        body.params[k],
        grows ? StridedView::Dense(place.reg, body.params[k].shape(), order)
              : place);
  }
  buffers_.CopyInParallel(std::move(starts));
  for (size_t k = 2; k < node.scalars.size(); ++k) {
    frame.variables.push_back(NewVariable(node.scalars[k]));
  }
  const Scalar limit = writer_.Compute(node.scalars[0]);
  frame.steps_taken = frame.counted ? limit : NewVariable(0);
  if (!frame.counted) frame.proceed = NewVariable(node.scalars[1]);

  if (const auto count =
          frame.counted ? UnrolledSteps(node.scalars[0], 0, CountNodes(body))
                        : std::nullopt) {
    for (int64_t step = 0; step < *count; ++step) {
      writer_.PushScope();
      EmitLoopStep(node, frame, writer_.Compute(step));
      writer_.PopScope();
    }
  } else {
    const Scalar counter = writer_.NewScalar();
    writer_.Emit({Opcode::kLoop, {}, {counter, limit}, {0}});
    if (!frame.counted) writer_.Emit({Opcode::kWhile, {}, {frame.proceed}});
    EmitLoopStep(node, frame, counter);
    writer_.Emit({Opcode::kEnd});
  }
  writer_.Define(node.defines[0], frame.steps_taken);
  for (size_t k = 0; k < frame.variables.size(); ++k) {
    writer_.Define(node.defines[k + 1], frame.variables[k]);
  }
}

void Emitter::ClaimLoopResult(const Block& body, size_t position,
                              const LoopFrame& frame) {
  const Value result = body.results[position];
  const StridedView& place = frame.places[position];
  const Value param =
      position < body.params.size() ? body.params[position] : Value();
  if (!frame.grows[position]) {
    const Destination destination = {
        param ? place : RowOf(place, body.scalar_params[0]), false, param};
    if (const Value edited = EditedOnTheWay(param, result)) {
      buffers_.Claim(edited, body, result.node(), [&place, param] {
        return Destination{place, /*overwritten=*/true, param};
      });
    }
    return buffers_.Claim(result, body, nullptr,
                          [destination] { return destination; });
  }
  const Order& order = frame.orders[position];
  if (!param || !AppendsTo(result, param, order[0])) return;
  // The parameter stays readable, since only what lies behind it is written.
  buffers_.Claim(result, body, nullptr, [&, result] {
    return Destination{Grow(place.reg, result.shape(), order),
                       false,
                       {},
                       /*is_appended_to=*/true};
  });
}

void Emitter::EmitLoopStep(const Node& node, const LoopFrame& frame,
                           Scalar counter) {
  const Block& body = *node.blocks[0];
  const Expr& step = body.scalar_params[0];
  const size_t carried = body.params.size();
  writer_.Define(step, counter);
  // The body reads copies of the variables, so that the assignments at its end
  // cannot affect one another.
  for (size_t k = 0; k < frame.variables.size(); ++k) {
    const Scalar copy = writer_.NewScalar();
    writer_.Emit({Opcode::kVariable, {}, {copy, frame.variables[k]}});
    writer_.Define(body.scalar_params[k + 1], copy);
  }
  for (size_t k = 0; k < body.results.size(); ++k)
    ClaimLoopResult(body, k, frame);
  EmitBlock(body);
  writer_.SetSource(node.source);

  // The stacked rows go first, as they may be views of what is carried.
  std::vector<Move> moves;
  for (size_t k = body.results.size(); k-- > 0;) {
    const StridedView result = buffers_.ViewOf(body.results[k]);
    StridedView home = frame.places[k];
    if (k >= carried) {
      if (frame.grows[k])
        Grow(home.reg, {(step + 1) * Product(result.sizes)}, {0});
      home = RowOf(home, step);
    } else if (frame.grows[k]) {
      home = StridedView::Dense(home.reg, result.sizes, frame.orders[k]);
    }
    moves.push_back({home, result, k < carried && frame.grows[k]});
  }
  buffers_.CopyInParallel(std::move(moves));

  for (size_t k = 0; k < frame.variables.size(); ++k) {
    Assign(frame.variables[k], body.scalar_results[k + 1]);
  }
  if (!frame.counted) {
    Assign(frame.proceed, body.scalar_results[0]);
    Assign(frame.steps_taken, step + 1);
  }
  buffers_.Leave(body);
}

}  // namespace rnnvm::codegen
