// Shape helpers, and layout operators that are composed from primitives.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_SHAPE_OPS_H_
#define RNNVM_COMPILER_IMPORT_COMMON_SHAPE_OPS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// first, first + 1, ..., end - 1.
std::vector<int> AxesBetween(int first, int end);
// Maps each axis into 0..rank-1. Fails on a repeat.
std::vector<int> NormalizeAxes(Builder& b, const std::vector<int64_t>& axes,
                               int rank);
// The sizes from `first` up to `end`, as far as `shape` has them.
Shape SubShape(const Shape& shape, int first, int end = kMaxRank);
Shape Joined(Shape front, const Shape& back);
// `shape` with `sizes` in place of the axes from `first` to `last`, inclusive.
Shape Replaced(const Shape& shape, int first, int last, const Shape& sizes);
// Fails, naming `what`, unless `x` has this rank.
bool RequireRank(Builder& b, Value x, int rank, const std::string& what);

// Gives a vector trailing axes of size 1, so that it broadcasts along `axis` of
// a tensor of `rank` axes.
Value AlongAxis(Builder& b, Value vector, int axis, int rank);
Value SwapAxes(Builder& b, Value x, int first, int second);
// Merges the axes from `first` to `last`, inclusive.
Value MergeAxes(Builder& b, Value x, int first, int last);
Value AsVector(Builder& b, Value x);
// Each element along `axis`, `count` times in a row.
Value RepeatEach(Builder& b, Value x, int axis, const Expr& count);
// Inserts axes of size 1, at these positions of the result.
Value InsertAxes(Builder& b, Value x, const std::vector<int64_t>& positions);

// Consecutive parts, whose sizes add up to that of the axis.
Values Split(Builder& b, Value x, int axis, const std::vector<Expr>& sizes);
Value Tile(Builder& b, Value x, const std::vector<Expr>& repeats);
// Sliding windows of `size` every `hop` along `axis`, in a new last axis.
ir::ViewSpec FramesSpec(Builder& b, const Shape& shape, int axis,
                        const Expr& size, int64_t hop);
Value Frames(Builder& b, Value x, int axis, const Expr& size, int64_t hop);

// i64 start, start + step, ... short of `limit`.
Value IntegerRange(Builder& b, const Expr& start, const Expr& limit,
                   const Expr& step);
// A range of floats, computed in f64. It has the type of the rank-0 `start`.
Value FloatRange(Builder& b, Value start, Value limit, Value step);
// Each element's column minus its row, for a matrix of these sizes.
Value DiagonalNumbers(Builder& b, const Expr& rows, const Expr& columns);
// A bool matrix that is true on the diagonal with this number.
Value Diagonal(Builder& b, const Expr& rows, const Expr& columns, int64_t k);
// Zeroes what is below (`upper`) or above a diagonal of the last two axes.
Value Triangle(Builder& b, Value x, const Expr& diagonal, bool upper);

// Crops `x` by the negative amounts of a padding, and sets those to 0.
Value Crop(Builder& b, Value x, std::vector<Expr>& before,
           std::vector<Expr>& after);

enum class PadMode : uint8_t { kReflect, kEdge, kWrap };
// Pads each axis with its own elements. A negative amount crops the result.
Value PadFromSelf(Builder& b, Value x, const std::vector<Expr>& before,
                  const std::vector<Expr>& after, PadMode mode);

// The i64 positions of the nonzero elements of a vector, in order.
Value TruePositions(Builder& b, Value mask);
// i64 [count, rank]: the indices of the nonzero elements, in row-major order.
Value NonZero(Builder& b, Value x);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_SHAPE_OPS_H_
