// Opens plug-ins: the shared libraries that the runtime loads on demand.

#ifndef RNNVM_PLATFORM_PLUGIN_H_
#define RNNVM_PLATFORM_PLUGIN_H_

#include <string>

namespace rnnvm::platform {

// The address of `symbol` in a library that then stays loaded. A bare file name
// is looked for beside the binary that holds this code, then in ../lib from
// there, then wherever the system keeps libraries. Null, with the cause in
// `problem`, if either is missing.
void* FindInPlugin(const char* library, const char* symbol,
                   std::string& problem);

// The library that an environment variable names, or else `usual`. A process
// with more rights than its user ignores the variable.
const char* ChosenPlugin(const char* variable, const char* usual);

}  // namespace rnnvm::platform

#endif  // RNNVM_PLATFORM_PLUGIN_H_
