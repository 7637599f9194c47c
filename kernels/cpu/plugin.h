// Opens plug-ins: the shared libraries that the runtime loads on demand.

#ifndef RNNVM_KERNELS_CPU_PLUGIN_H_
#define RNNVM_KERNELS_CPU_PLUGIN_H_

#include <string>

namespace rnnvm::kernels::cpu {

// The address of `symbol` in a library that then stays loaded. A bare file name
// is looked for beside the binary that holds this code, then in ../lib from
// there, then wherever the system keeps libraries. Null, with the cause in
// `problem`, if either is missing.
void* FindInPlugin(const char* library, const char* symbol,
                   std::string& problem);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_PLUGIN_H_
