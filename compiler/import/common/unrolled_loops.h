// Frees a length that an export fixed by unrolling a loop over it.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_UNROLLED_LOOPS_H_
#define RNNVM_COMPILER_IMPORT_COMMON_UNROLLED_LOOPS_H_

#include <vector>

#include "compiler/ir/graph.h"

namespace rnnvm::compiler {

// Rolls the loops of a graph that was imported with `expects_unrolled_loops`,
// and leaves the literals that frozen_sizes.h must still judge. After false,
// the graph is of no use.
bool FreeUnrolledLengths(ir::Graph& graph);

// Gives each changed size of the graph the number that it has in `given`, if it
// has one there.
void FixChangedSizes(ir::Graph& graph,
                     const std::vector<ir::ChangedSize>& given);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_UNROLLED_LOOPS_H_
