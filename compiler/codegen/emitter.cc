// The signature and the straight-line nodes.

#include "compiler/codegen/emitter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/branch_updates.h"
#include "compiler/codegen/codegen.h"
#include "compiler/ir/constants.h"

namespace rnnvm::codegen {

absl::StatusOr<std::string> Generate(ir::Graph& graph,
                                     const compiler::Options& options) {
  if (options.shares_memory) CarryUpdatesThroughBranches(graph);
  CountUses(graph);
  return Emitter(graph, options).EmitProgram();
}

absl::StatusOr<std::string> Emitter::EmitProgram() {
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

  // The outputs and then the next states, each allocated when first wanted.
  std::vector<ir::Port> results = graph_.outputs;
  for (const ir::State& state : graph_.states) {
    const DType dtype = ir::StorageType(state.current.dtype());
    results.push_back({state.name, state.next, dtype});
    buffers_.SetView(
        state.current,
        buffers_.Allocate(dtype, state.current.shape(),
                          RowMajor(state.current.rank()), Storage::kState));
  }
  std::vector<StridedView> places(results.size());
  const auto place_of = [&](size_t k) {
    const Value value = results[k].value;
    if (places[k].reg < 0) {
      places[k] = buffers_.Allocate(
          results[k].dtype, value.shape(), RowMajor(value.rank()),
          k < graph_.outputs.size() ? Storage::kOutput : Storage::kNextState);
    }
    return places[k];
  };
  for (size_t k = 0; k < results.size(); ++k) {
    buffers_.Claim(results[k].value, graph_.body, nullptr,
                   [&, k]() -> std::optional<Destination> {
                     for (const Expr& size : results[k].value.shape()) {
                       if (!writer_.CanCompute(size)) return std::nullopt;
                     }
                     return Destination{place_of(k)};
                   });
  }

  EmitBlock(graph_.body);
  for (size_t k = 0; k < results.size(); ++k) {
    writer_.SetSource("output '" + results[k].name + "'");
    const StridedView place = place_of(k);
    buffers_.Copy(place, buffers_.ViewOf(results[k].value));
    if (k < graph_.outputs.size()) {
      writer_.AddOutput(results[k], place);
      continue;
    }
    const ir::State& state = graph_.states[k - graph_.outputs.size()];
    Tensor initial = state.initial.AsTensor();
    if (ir::WithoutRepeats(initial).Count() == 1)
      initial = ir::WithoutRepeats(initial);
    std::vector<std::byte> bytes(initial.Count() * SizeOf(results[k].dtype));
    ir::ConvertElements(initial, results[k].dtype, bytes.data());
    writer_.AddState(state, buffers_.ViewOf(state.current), place.reg,
                     writer_.Weight(results[k].dtype, std::move(bytes)));
  }
  return writer_.Finish(graph_);
}

void Emitter::EmitBlock(const Block& block) {
  buffers_.Enter(block);
  for (const Node* node : block.nodes) {
    graph_.poll_interrupt();
    writer_.SetSource(node->source);
    buffers_.SetCurrentNode(*node);
    EmitNode(*node);
  }
}

std::vector<Scalar> Emitter::ComputeAll(const std::vector<Expr>& exprs) {
  std::vector<Scalar> scalars;
  scalars.reserve(exprs.size());
  for (const Expr& x : exprs) scalars.push_back(writer_.Compute(x));
  return scalars;
}

std::optional<int64_t> Emitter::UnrolledSteps(const Expr& steps, int automatic,
                                              int64_t step_nodes) {
  // Bounds the growth from loops within loops.
  constexpr size_t kMostInstructions = 1 << 20;
  const std::optional<int64_t> count = steps.AsConstant();
  if (!count || unroll_ == compiler::Unroll::kNone) return std::nullopt;
  const bool full = unroll_ == compiler::Unroll::kFull;
  if (*count <= (full ? kFullUnrollSteps : automatic) &&
      writer_.instruction_count() + *count * step_nodes < kMostInstructions) {
    return count;
  }
  const std::string warning = absl::StrCat(
      "a recurrence of ", *count,
      " steps stays a loop: --unroll full stops at ", kFullUnrollSteps,
      " steps or ", kMostInstructions, " instructions");
  if (full && std::ranges::count(graph_.warnings, warning) == 0) {
    graph_.warnings.push_back(warning);
  }
  return std::nullopt;
}

std::vector<StridedView> Emitter::StartInPlace(const Node& node) {
  std::vector<StridedView> places(InPlaceOperands(node));
  std::vector<Move> moves;
  for (size_t k = 0; k < places.size(); ++k) {
    if (!node.inputs[k]) continue;
    places[k] = buffers_.DestinationOf(node.outputs[k]).place;
    moves.push_back({places[k], buffers_.ViewOf(node.inputs[k])});
  }
  buffers_.CopyInParallel(std::move(moves));
  return places;
}

void Emitter::EmitNode(const Node& node) {
  switch (node.op) {
    case Op::kView:
      buffers_.SetView(node.outputs[0],
                       buffers_.ViewOf(node.inputs[0]).Through(node.spec));
      return;
    case Op::kReshape:
      return EmitReshape(node);
    case Op::kConcat: {
      const StridedView whole = buffers_.DestinationOf(node.outputs[0]).place;
      const std::vector<ViewSpec> specs = PartSpecs(node);
      for (size_t k = 0; k < specs.size(); ++k) {
        buffers_.Copy(whole.Through(specs[k]), buffers_.ViewOf(node.inputs[k]));
      }
      return;
    }
    case Op::kUpdate: {
      const StridedView whole =
          IsPadding(node) ? buffers_.DestinationOf(node.outputs[0]).place
                          : StartInPlace(node)[0];
      return buffers_.Copy(whole.Through(node.spec),
                           buffers_.ViewOf(node.inputs[1]));
    }
    case Op::kKernel:
      return node.Is(Opcode::kRecurrence) ? EmitRecurrence(node)
                                          : EmitKernel(node);
    case Op::kReadScalar: {
      const Scalar scalar = writer_.NewScalar();
      writer_.Emit(
          {Opcode::kReadScalar, {buffers_.ViewOf(node.inputs[0])}, {scalar}});
      return writer_.Define(node.defines[0], scalar);
    }
    case Op::kCheck:
      return writer_.Emit({.opcode = Opcode::kCheck,
                           .scalars = ComputeAll(node.scalars),
                           .message = node.message});
    case Op::kIf:
      return EmitIf(node);
    case Op::kLoop:
      return EmitLoop(node);
  }
}

void Emitter::EmitReshape(const Node& node) {
  const Value output = node.outputs[0];
  const StridedView source = buffers_.ViewOf(node.inputs[0]);
  const auto reshaped = [&] {
    std::optional<StridedView> view = source.Reshaped(output.shape());
    if (!view) {
      const Order order = RowMajor(source.sizes.size());
      view = StridedView::Dense(buffers_.Duplicate(source, order).reg,
                                output.shape());
    }
    return *view;
  };
  if (!buffers_.IsCopied(node)) return buffers_.SetView(output, reshaped());
  const StridedView target = buffers_.DestinationOf(output).place;
  if (const std::optional<StridedView> unshaped =
          target.Reshaped(source.sizes)) {
    return buffers_.Copy(*unshaped, source);
  }
  buffers_.Copy(target, reshaped());
}

// A batch of GEMMs with one right matrix becomes one GEMM with more rows.
void Emitter::MergeRows(std::vector<StridedView>& operands) {
  Order order = RowsThenColumns(operands[matmul::kOut]);
  for (const int position : {matmul::kOut, matmul::kA, matmul::kAddend}) {
    StridedView& operand = operands[position];
    if (operand.reg < 0) continue;
    std::optional<StridedView> matrix = AsMatrix(operand, order);
    if (!matrix) matrix = AsMatrix(buffers_.Duplicate(operand, order), order);
    operand = matrix.value_or(StridedView());
  }
}

void Emitter::EmitKernel(const Node& node) {
  std::vector<StridedView> operands = StartInPlace(node);
  const size_t in_place = operands.size();
  for (size_t k = in_place; k < node.outputs.size(); ++k)
    operands.push_back(buffers_.DestinationOf(node.outputs[k]).place);
  for (size_t k = in_place; k < node.inputs.size(); ++k) {
    operands.push_back(buffers_.ViewOf(node.inputs[k]));
  }
  if (node.Is(Opcode::kMatMul) && node.inputs[1].rank() == 2)
    MergeRows(operands);
  writer_.Emit({node.opcode, std::move(operands), ComputeAll(node.scalars),
                node.ints, node.floats, node.message});
}

}  // namespace rnnvm::codegen
