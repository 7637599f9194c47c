// The straight-line nodes.

#include "compiler/codegen/emitter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/branch_updates.h"
#include "compiler/codegen/codegen.h"
#include "schema/map_code.h"

namespace rnnvm::codegen {

absl::StatusOr<std::string> Generate(ir::Graph& graph,
                                     const compiler::Options& options) {
  if (options.shares_memory) CarryUpdatesThroughBranches(graph);
  CountUses(graph);
  return Emitter(graph, options).EmitProgram();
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
  if (!count || options_.unroll == compiler::Unroll::kNone) return std::nullopt;
  const bool full = options_.unroll == compiler::Unroll::kFull;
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
  // The rows of a table of halves are gathered as they are, and then widened.
  const StridedView result = operands[0];
  const bool widens = node.Is(Opcode::kGather) &&
                      writer_.TypeOf(operands[gather::kData]) == DType::kF16;
  if (widens)
    operands[0] = buffers_.Allocate(DType::kF16, result.sizes,
                                    RowMajor(result.sizes.size()));
  writer_.Emit({node.opcode, operands, ComputeAll(node.scalars), node.ints,
                node.floats, node.message, node.layer});
  if (widens) {
    writer_.Emit({.opcode = Opcode::kMap,
                  .tensors = {result, operands[0]},
                  .ints = MapEncoder(Domain::kFloat, 1).ints,
                  .layer = node.layer});
  }
}

}  // namespace rnnvm::codegen
