// What the runtime asks of the library that holds the CUDA back end.

#ifndef RNNVM_VM_BACKENDS_CUDA_ENTRY_H_
#define RNNVM_VM_BACKENDS_CUDA_ENTRY_H_

#include "vm/backends/backend.h"

namespace rnnvm::vm::cuda {

// The two share C++ types, so they must be of one release. The caller owns the
// result, which is null on failure.
using CreateFunction = Backend* (*)(const char* release, size_t weight_limit,
                                    Error* error);
inline constexpr const char* kCreateSymbol = "rnnvm_cuda_create_backend";

}  // namespace rnnvm::vm::cuda

#endif  // RNNVM_VM_BACKENDS_CUDA_ENTRY_H_
