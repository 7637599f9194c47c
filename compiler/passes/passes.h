// The rewrites between import and codegen.

#ifndef RNNVM_COMPILER_PASSES_PASSES_H_
#define RNNVM_COMPILER_PASSES_PASSES_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/ir/builder.h"
#include "compiler/options.h"

namespace rnnvm::passes {

using ir::Block;
using ir::Expr;
using ir::Node;
using ir::Op;
using ir::Shape;
using ir::Value;
using ir::Values;
using ir::ViewSpec;

// Applies --state, which turns inputs and outputs into state, and
// --keep-output.
absl::Status ConnectPorts(ir::Graph& graph, const compiler::Options& options);

// Fills in Graph::state_hints.
void SuggestState(ir::Graph& graph);

// Makes a model take its sequence in pieces.
absl::Status Stream(ir::Graph& graph, const compiler::Options& options);

// Makes a reset row of the state start as in a fresh context, or else marks the
// shared state that prevents it.
void SeparateRows(ir::Graph& graph);

// Stores the matrices of the named layers as f16 or int8. Refuses weights that
// would not fit a file.
absl::Status CompactWeights(ir::Graph& graph, const compiler::Options& options);

// Turns loops that an export unrolled into loops again. True if there were any.
bool RollLoops(ir::Graph& graph);

absl::Status Optimize(ir::Graph& graph, const compiler::Options& options);
// Moves elementwise work into the loops that read it.
absl::Status FuseLoops(ir::Graph& graph, const compiler::Options& options);
std::vector<std::string> OptimizationNames();

// Removes nodes whose results nothing reads. Checks stay.
void RemoveDeadCode(ir::Graph& graph);

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_PASSES_H_
