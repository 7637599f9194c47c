// Says how each kind of node reads its operands along time.

#ifndef RNNVM_COMPILER_PASSES_STREAM_RULES_H_
#define RNNVM_COMPILER_PASSES_STREAM_RULES_H_

#include "compiler/passes/stream/plan.h"

namespace rnnvm::passes::stream {

// The rule, the reads and the blocks of a node that involves time, and the
// axes that its outputs have merged into time. Refuses any that cannot stream.
Step DescribeStep(Plan& plan, Node& node);

}  // namespace rnnvm::passes::stream

#endif  // RNNVM_COMPILER_PASSES_STREAM_RULES_H_
