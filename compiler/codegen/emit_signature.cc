// The inputs, the outputs and the state, around the body.

#include <utility>

#include "compiler/codegen/emitter.h"
#include "compiler/codegen/histories.h"
#include "compiler/ir/constants.h"

namespace rnnvm::codegen {

// An output, or a next state.
struct Emitter::Result {
  ir::Port port;
  const ir::State* state = nullptr;
  StridedView current;
  std::optional<History> history;
  StridedView place;  // Allocated when first wanted.
};

void Emitter::EmitInputs() {
  std::erase_if(graph_.inputs,
                [](const ir::Port& input) { return !input.value; });
  for (const ir::Port& input : graph_.inputs) {
    const StridedView place = StridedView::Dense(
        writer_.NewRegister(Storage::kInput, input.dtype), input.value.shape());
    writer_.AddInput(input, place);
    buffers_.SetView(input.value, place);
  }
  for (const ir::Port& input : graph_.inputs) {
    if (ir::StorageType(input.dtype) == input.dtype) continue;
    buffers_.SetView(input.value,
                     buffers_.Duplicate(buffers_.ViewOf(input.value),
                                        RowMajor(input.value.rank())));
  }
}

Emitter::Result Emitter::DeclareState(const ir::State& state) {
  const DType dtype = ir::StorageType(state.current.dtype());
  Result result = {
      {state.name, state.next, dtype},
      &state,
      buffers_.Allocate(dtype, state.current.shape(),
                        RowMajor(state.current.rank()), Storage::kState)};
  const Node* joining = buffers_.shares() ? JoiningOf(state) : nullptr;
  if (joining != nullptr) {
    result.history =
        AsHistory(state, *joining, buffers_.OrderOf(joining->outputs[0]));
  }
  if (!result.history) {
    buffers_.SetView(state.current, result.current);
    return result;
  }
  const Value joined = result.history->joining->outputs[0];
  result.place = buffers_.Allocate(dtype, joined.shape(), result.history->order,
                                   Storage::kNextState);
  buffers_.SetDestination(joined, result.place);
  buffers_.SetView(
      state.current,
      result.place.Through(ViewSpec::Identity(state.current.shape())));
  return result;
}

StridedView Emitter::PlaceOf(Result& result) {
  if (result.place.reg < 0) {
    const Value value = result.port.value;
    result.place = buffers_.Allocate(
        result.port.dtype, value.shape(), RowMajor(value.rank()),
        result.state == nullptr ? Storage::kOutput : Storage::kNextState);
  }
  return result.place;
}

void Emitter::EmitResult(Result& result) {
  const Value value = result.port.value;
  const DType dtype = result.port.dtype;
  const std::optional<History>& history = result.history;
  writer_.SetSource("output '" + result.port.name + "'");
  const StridedView place = PlaceOf(result);
  if (!history) buffers_.Copy(place, buffers_.ViewOf(value));
  if (result.state == nullptr) return writer_.AddOutput(result.port, place);
  Tensor initial =
      history ? history->initial : result.state->initial.AsTensor();
  if (ir::WithoutRepeats(initial).Count() == 1)
    initial = ir::WithoutRepeats(initial);
  writer_.AddState(*result.state, result.current,
                   history ? history->declared : RowMajor(value.rank()),
                   place.reg, writer_.Weight(initial, dtype),
                   history.has_value());
}

absl::StatusOr<std::string> Emitter::EmitProgram() {
  EmitInputs();
  std::vector<Result> results;
  results.reserve(graph_.outputs.size() + graph_.states.size());
  for (const ir::Port& output : graph_.outputs) results.push_back({output});
  for (const ir::State& state : graph_.states)
    results.push_back(DeclareState(state));
  for (Result& result : results) {
    if (result.history) continue;
    buffers_.Claim(result.port.value, graph_.body, nullptr,
                   [this, &result]() -> std::optional<Destination> {
                     if (!writer_.CanCompute(result.port.value.shape()))
                       return std::nullopt;
                     return Destination{PlaceOf(result)};
                   });
  }
  EmitBlock(graph_.body);
  for (Result& result : results) EmitResult(result);
  return writer_.Finish(graph_, options_);
}

}  // namespace rnnvm::codegen
