// Limits that turn a damaged or hostile model into a quick refusal.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_LIMITS_H_
#define RNNVM_COMPILER_IMPORT_COMMON_LIMITS_H_

#include <cstdint>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// The deepest nesting of graphs, calls, blocks, expressions and containers.
inline constexpr int kMaxNesting = 100;

// The longest list that may be built at compile time.
inline constexpr int64_t kMaxListLength = 1 << 16;

// Limits an importer's work. One unit is about one node or statement.
class WorkBudget {
 public:
  static constexpr int64_t kMaxUnits = 2'000'000;

  // Refuses the model and returns false once the budget is used up.
  bool Spend(ir::Builder& b, int64_t units = 1) {
    spent_ += units;
    if (spent_ <= kMaxUnits) return true;
    Refuse(b, "reading the model takes more than the limit of ", kMaxUnits,
           " steps. Write long repetitions as loops.");
    return false;
  }

 private:
  int64_t spent_ = 0;
};

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_LIMITS_H_
