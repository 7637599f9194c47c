// The higher-order operators that run a graph along the first axis of tensors.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_PT2_SCANS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_PT2_SCANS_H_

#include <functional>

#include "compiler/import/pytorch/eval/heap.h"

namespace rnnvm::compiler::torch::exported {

using Combine = std::function<Objects(const Objects&)>;

// `combine` takes the carried tensors and a row of each of `sequences`. It
// gives the next carried ones and then any others, which are returned stacked.
Objects Scan(Heap& heap, const Objects& initial, const Objects& sequences,
             const Combine& combine);

// `combine` takes the running result and a row of each of `sequences`.
Objects AssociativeScan(Heap& heap, const Objects& sequences,
                        const Combine& combine);

}  // namespace rnnvm::compiler::torch::exported

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_PT2_SCANS_H_
