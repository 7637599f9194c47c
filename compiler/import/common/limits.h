// Limits that turn a damaged or hostile model into a quick refusal.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_LIMITS_H_
#define RNNVM_COMPILER_IMPORT_COMMON_LIMITS_H_

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"

namespace rnnvm::compiler {

// Of graphs, calls, blocks, expressions and pickled containers.
inline constexpr int kMaxNesting = 100;

// Of a list that is built while compiling.
inline constexpr int64_t kMaxListLength = 1 << 16;

// Counts the nodes and statements that an importer evaluates.
class StepBudget {
 public:
  static constexpr int64_t kMaxSteps = 2'000'000;

  // False, after refusing the model, once the steps are used up.
  bool Spend(ir::Builder& b, int64_t steps = 1) {
    spent_ += steps;
    if (spent_ <= kMaxSteps) return true;
    b.Refuse(absl::StrCat("reading the model takes more than the limit of ",
                          kMaxSteps,
                          " steps. Write long repetitions as loops."));
    return false;
  }

 private:
  int64_t spent_ = 0;
};

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_LIMITS_H_
