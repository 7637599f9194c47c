#ifndef RNNVM_TESTS_KERNELS_GUARDED_MEMORY_H_
#define RNNVM_TESTS_KERNELS_GUARDED_MEMORY_H_

#include <cstddef>
#include <memory>

namespace rnnvm::kernels::test {

// Zeroed bytes that end at a page that faults, where the platform has such.
std::shared_ptr<std::byte> GuardedMemory(size_t bytes);

}  // namespace rnnvm::kernels::test

#endif  // RNNVM_TESTS_KERNELS_GUARDED_MEMORY_H_
