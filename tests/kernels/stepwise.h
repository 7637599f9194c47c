// A Recurrence as the reference kernels of its steps.

#ifndef RNNVM_TESTS_KERNELS_STEPWISE_H_
#define RNNVM_TESTS_KERNELS_STEPWISE_H_

#include "tests/kernels/harness.h"

namespace rnnvm::kernels::test {

Outcome RunStepwise(const Instruction& layer);

}  // namespace rnnvm::kernels::test

#endif  // RNNVM_TESTS_KERNELS_STEPWISE_H_
