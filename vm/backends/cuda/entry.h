// The entry point of the CUDA plug-in.

#ifndef RNNVM_VM_BACKENDS_CUDA_ENTRY_H_
#define RNNVM_VM_BACKENDS_CUDA_ENTRY_H_

#include "vm/backends/backend.h"

namespace rnnvm::vm::cuda {

// The runtime and the plug-in share C++ types, so the plug-in refuses an
// `interface_id` other than its own: see CMakeLists.txt. The caller owns the
// result, which is null on failure. `gpu` is as in rnnvm_options. Parameters
// are only appended, so that any release can refuse any other.
using CreateFunction = Backend* (*)(const char* interface_id,
                                    size_t weight_limit, Error* error,
                                    uint64_t gpu);
inline constexpr const char* kCreateSymbol = "rnnvm_cuda_create_backend";

}  // namespace rnnvm::vm::cuda

#endif  // RNNVM_VM_BACKENDS_CUDA_ENTRY_H_
