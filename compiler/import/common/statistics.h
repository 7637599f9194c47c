// Reductions and normalisations that are not primitives.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_STATISTICS_H_
#define RNNVM_COMPILER_IMPORT_COMMON_STATISTICS_H_

#include <utility>
#include <vector>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

Value Sum(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes);
Value Mean(Builder& b, Value x, const std::vector<int>& axes, bool keep_axes);
// The p-norm, for any order including 0 and the infinities.
Value Norm(Builder& b, Value x, double order, const std::vector<int>& axes,
           bool keep_axes);
Value LogSumExp(Builder& b, Value x, const std::vector<int>& axes,
                bool keep_axes);
// Gives zeros, and not NaN, where the whole axis is -inf.
Value SafeSoftmax(Builder& b, Value x, int axis);
// Divides by the count less `correction`.
Value Variance(Builder& b, Value x, const std::vector<int>& axes,
               bool keep_axes, double correction);
// {values, i64 indices} of the first largest or smallest element along `axis`.
std::pair<Value, Value> Extreme(Builder& b, Value x, int axis, bool largest,
                                bool keep_axis);

// The running product, and the running logarithm of the sum of exponentials.
Value CumulativeProduct(Builder& b, Value x, int axis);
Value CumulativeLogSumExp(Builder& b, Value x, int axis);

// Normalisations of x[N, C, ...]. The other tensors are [C], and `scale` and
// `bias` may be null.
Value ScaleChannels(Builder& b, Value x, Value scale, Value bias);
Value BatchNorm(Builder& b, Value x, Value mean, Value variance, Value scale,
                Value bias, double epsilon);
Value GroupNorm(Builder& b, Value x, const Expr& groups, Value scale,
                Value bias, double epsilon);

// Over the axes from `first_axis` on; `scale` may be null.
Value RmsNorm(Builder& b, Value x, int first_axis, Value scale, double epsilon);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_STATISTICS_H_
