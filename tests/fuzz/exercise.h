// Runs a program that anyone may have written, within limits.

#ifndef RNNVM_TESTS_FUZZ_EXERCISE_H_
#define RNNVM_TESTS_FUZZ_EXERCISE_H_

#include <cstddef>
#include <string>

#include "rnnvm/rnnvm.hpp"

namespace rnnvm::fuzz {

// `variant` picks the back end.
Context LimitedContext(const Program& program, size_t variant);

// Each returns a broken promise of the API, or "". A failed run is not one.

// One call, with `size` for each dynamic size.
std::string RunOnce(const Program& program, Context& context, int size);
// Calls at several sizes, with and without a reserve, and the state functions.
std::string Exercise(const Program& program, size_t variant);

}  // namespace rnnvm::fuzz

#endif  // RNNVM_TESTS_FUZZ_EXERCISE_H_
