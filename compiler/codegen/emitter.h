// Emits the instructions of each kind of node.

#ifndef RNNVM_COMPILER_CODEGEN_EMITTER_H_
#define RNNVM_COMPILER_CODEGEN_EMITTER_H_

#include <optional>
#include <string>
#include <vector>

#include "compiler/codegen/buffer_assignment.h"
#include "compiler/codegen/writer.h"
#include "compiler/options.h"

namespace rnnvm::codegen {

class Emitter {
 public:
  Emitter(ir::Graph& graph, const compiler::Options& options)
      : graph_(graph),
        options_(options),
        buffers_(graph, writer_, options.shares_memory) {}

  absl::StatusOr<std::string> EmitProgram();

 private:
  struct LoopFrame;

  struct Result;

  // In emit_signature.cc.
  void EmitInputs();
  Result DeclareState(const ir::State& state);
  StridedView PlaceOf(Result& result);
  void EmitResult(Result& result);

  // In emitter.cc.
  void EmitBlock(const Block& block);
  void EmitNode(const Node& node);
  void EmitReshape(const Node& node);
  void EmitKernel(const Node& node);
  void MergeRows(std::vector<StridedView>& operands);
  // The destinations of the outputs that the node updates in place, each
  // holding the input of the same position.
  std::vector<StridedView> StartInPlace(const Node& node);
  std::vector<Scalar> ComputeAll(const std::vector<Expr>& exprs);
  // The number of steps, if they are to be unrolled.
  std::optional<int64_t> UnrolledSteps(const Expr& steps, int automatic,
                                       int64_t step_nodes);

  // In emit_recurrence.cc.
  void EmitRecurrence(const Node& node);

  // In emit_control.cc.
  void EmitIf(const Node& node);
  void EmitLoop(const Node& node);
  void EmitLoopStep(const Node& node, const LoopFrame& frame, Scalar counter);
  Scalar NewVariable(const Expr& initial);
  void Assign(Scalar variable, const Expr& value);
  // An output whose size is not known before its node has run.
  StridedView AllocateGrowing(Value output, const Order& order);
  // Resizes such an output, and returns its dense place at the new shape.
  StridedView Grow(int reg, const Shape& shape, const Order& order);
  // Offers the place where a loop's result goes to the node that makes it.
  void ClaimLoopResult(const Block& body, size_t position,
                       const LoopFrame& frame);

  ir::Graph& graph_;
  const compiler::Options& options_;
  Writer writer_;
  BufferAssignment buffers_;
};

}  // namespace rnnvm::codegen

#endif  // RNNVM_COMPILER_CODEGEN_EMITTER_H_
