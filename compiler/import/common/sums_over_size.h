// Finds the values on which a factor may turn a sum over a size into a mean.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_SUMS_OVER_SIZE_H_
#define RNNVM_COMPILER_IMPORT_COMMON_SUMS_OVER_SIZE_H_

#include <map>
#include <set>

#include "compiler/ir/graph.h"

namespace rnnvm::compiler {

// By value id: how many terms its sums had in the export.
using SumsByValue = std::map<int, std::set<int64_t>>;

// The values that derive from a sum over the size, or feed one.
SumsByValue FindSumsOver(const ir::Graph& graph, const ir::ChangedSize& size);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_SUMS_OVER_SIZE_H_
