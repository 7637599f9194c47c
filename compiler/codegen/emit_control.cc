// Branches and loops.

#include <algorithm>

#include "compiler/codegen/emitter.h"

namespace rnnvm::codegen {

using ir::Expr;
using ir::Node;
using ir::Opcode;
using ir::Value;

struct Emitter::LoopFrame {
  bool counted = false;
  Scalar steps_taken;
  Scalar proceed;
  std::vector<Scalar> variables;
  // For each output.
  std::vector<Place> places;
  std::vector<bool> grows;
};

Scalar Emitter::NewVariable(const Expr& initial) {
  const Scalar variable = writer_.NewScalar();
  writer_.Emit({Opcode::kVariable, {}, {variable, writer_.Compute(initial)}});
  return variable;
}

Place Emitter::AllocateGrowing(Value output) {
  const int reg =
      memory_.Allocate(ir::StorageType(output.dtype()), {0}, {0}).reg;
  Place place = Place::Dense(reg, output.shape());
  memory_.SetPlace(output, place);
  return place;
}

Place Emitter::Grow(int reg, const ir::Shape& shape) {
  writer_.Emit({Opcode::kGrow, {}, {writer_.Compute(Product(shape))}, {reg}});
  return Place::Dense(reg, shape);
}

void Emitter::EmitIf(const Node& node) {
  std::vector<Place> places;
  std::vector<bool> grows;
  for (const Value output : node.outputs) {
    grows.push_back(!std::ranges::all_of(output.shape(), [&](const Expr& size) {
      return writer_.CanCompute(size);
    }));
    places.push_back(grows.back() ? AllocateGrowing(output)
                                  : memory_.DestinationOf(output).place);
  }
  std::vector<Scalar> variables;
  variables.reserve(node.defines.size());
  for (size_t k = 0; k < node.defines.size(); ++k)
    variables.push_back(NewVariable(0));
  writer_.Emit({Opcode::kIf, {}, {writer_.Compute(node.scalars[0])}});
  for (const ir::Block* arm : node.blocks) {
    // Within an arm, the output's sizes are those of the arm's result.
    const auto target = [&](size_t k) {
      Place place = places[k];
      place.sizes = arm->results[k].shape();
      return place;
    };
    for (size_t k = 0; k < places.size(); ++k) {
      if (grows[k]) continue;
      memory_.Claim(arm->results[k], *arm, nullptr,
                    [&, k] { return Destination{target(k)}; });
    }
    EmitBlock(*arm);
    writer_.SetSource(node.source);
    for (size_t k = 0; k < places.size(); ++k) {
      const Place result = memory_.PlaceOf(arm->results[k]);
      memory_.Copy(grows[k] ? Grow(places[k].reg, result.sizes) : target(k),
                   result);
    }
    for (size_t k = 0; k < variables.size(); ++k) {
      writer_.Emit({Opcode::kAssign,
                    {},
                    {variables[k], writer_.Compute(arm->scalar_results[k])}});
    }
    memory_.Leave(*arm);
    writer_.Emit({arm == node.blocks[0] ? Opcode::kElse : Opcode::kEnd});
  }
  for (size_t k = 0; k < variables.size(); ++k)
    writer_.Define(node.defines[k], variables[k]);
}

void Emitter::EmitLoop(const Node& node) {
  const ir::Block& body = *node.blocks[0];
  LoopFrame frame = {.counted =
                         node.scalars[1] == 1 && body.scalar_results[0] == 1};
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    const Value output = node.outputs[k];
    const bool carried = k < node.inputs.size();
    frame.grows.push_back(carried ? output.shape() != node.inputs[k].shape()
                                  : !frame.counted);
    frame.places.push_back(frame.grows[k]
                               ? AllocateGrowing(output)
                               : memory_.DestinationOf(output).place);
    if (!carried) continue;
    const Place initial = memory_.PlaceOf(node.inputs[k]);
    const int reg = frame.places[k].reg;
    memory_.Copy(frame.grows[k] ? Grow(reg, initial.sizes) : frame.places[k],
                 initial);
    memory_.SetPlace(body.params[k],
                     frame.grows[k] ? Place::Dense(reg, body.params[k].shape())
                                    : frame.places[k]);
  }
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

void Emitter::EmitLoopStep(const Node& node, const LoopFrame& frame,
                           Scalar counter) {
  const ir::Block& body = *node.blocks[0];
  const Expr& step = body.scalar_params[0];
  const size_t carried = body.params.size();
  writer_.Define(step, counter);
  // Copies, so that the assignments at the end do not disturb one another.
  for (size_t k = 0; k < frame.variables.size(); ++k) {
    const Scalar copy = writer_.NewScalar();
    writer_.Emit({Opcode::kVariable, {}, {copy, frame.variables[k]}});
    writer_.Define(body.scalar_params[k + 1], copy);
  }
  const auto target = [&](size_t k) {
    if (k < carried) return frame.places[k];
    ir::Window row = ir::Window::Identity(frame.places[k].sizes);
    row.starts[0] = step;
    row.axes.erase(row.axes.begin());
    return frame.places[k].Through(row);
  };
  for (size_t k = 0; k < body.results.size(); ++k) {
    if (frame.grows[k]) continue;
    memory_.Claim(body.results[k], body, nullptr, [&, k] {
      return Destination{target(k), false,
                         k < carried ? body.params[k] : Value()};
    });
  }
  EmitBlock(body);
  writer_.SetSource(node.source);

  std::vector<Place> results;
  results.reserve(body.results.size());
  for (const Value result : body.results)
    results.push_back(memory_.PlaceOf(result));
  for (size_t k = carried; k < results.size(); ++k) {
    if (frame.grows[k])
      Grow(frame.places[k].reg, {(step + 1) * Product(results[k].sizes)});
    memory_.Copy(target(k), results[k]);
  }
  // A result that is a view of a parameter is saved before any is overwritten.
  const auto homes = std::span(frame.places).first(carried);
  for (size_t k = 0; k < carried; ++k) {
    if (!results[k].SameAs(homes[k]) &&
        std::ranges::count(homes, results[k].reg, &Place::reg) > 0) {
      results[k] =
          memory_.Duplicate(results[k], RowMajor(results[k].sizes.size()));
    }
  }
  for (size_t k = 0; k < carried; ++k) {
    memory_.Copy(
        frame.grows[k] ? Grow(homes[k].reg, results[k].sizes) : homes[k],
        results[k]);
  }
  const auto assign = [&](Scalar variable, const Expr& value) {
    writer_.Emit({Opcode::kAssign, {}, {variable, writer_.Compute(value)}});
  };
  for (size_t k = 0; k < frame.variables.size(); ++k) {
    assign(frame.variables[k], body.scalar_results[k + 1]);
  }
  if (!frame.counted) {
    assign(frame.proceed, body.scalar_results[0]);
    assign(frame.steps_taken, step + 1);
  }
  memory_.Leave(body);
}

}  // namespace rnnvm::codegen
