// Scaled dot-product attention, for the importers' fused operators.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_ATTENTION_H_
#define RNNVM_COMPILER_IMPORT_COMMON_ATTENTION_H_

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// [B, T, heads * D] as [B, heads, T, D], and back.
Value SplitHeads(Builder& b, Value x, const Expr& heads);
Value MergeHeads(Builder& b, Value x);

// Repeats each head of grouped keys or values [..., groups, T, D], to give
// `heads`.
Value RepeatHeads(Builder& b, Value x, const Expr& heads);

// The query times the transposed keys, times `scale`, or if that is null
// divided by the root of their width.
Value AttentionScores(Builder& b, Value query, Value key, Value scale);

// Adds a float mask, or hides the scores where a bool one is false.
Value MaskScores(Builder& b, Value scores, Value mask);

// A mask that lets query i see the keys up to i + `offset`.
Value CausalMask(Builder& b, Value scores, const Expr& offset);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_ATTENTION_H_
