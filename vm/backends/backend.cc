#include "vm/backends/backend.h"

#include <memory>

#include "vm/backends/reference_backend.h"

namespace rnnvm::vm {

std::unique_ptr<Backend> CreateBackend(const rnnvm_options& options,
                                       WeightCache& /*weights*/, Error& error) {
  if (options.device == RNNVM_DEVICE_REFERENCE)
    return std::make_unique<ReferenceBackend>();
  Fail(error, RNNVM_UNAVAILABLE, "this build has only the reference device.");
  return nullptr;
}

}  // namespace rnnvm::vm
