// Loads a tensor as PyTorch saves it: a strided view of a storage.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_STORED_TENSOR_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_STORED_TENSOR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/common/ir_names.h"
#include "compiler/import/pytorch/eval/strides.h"

namespace rnnvm::compiler::torch {

// The numbers of c10::ScalarType, which TorchScript passes as integers.
enum ScalarType : uint8_t {
  kByte,
  kChar,
  kShort,
  kInt,
  kLong,
  kHalf,
  kFloat,
  kDouble,
  kComplexFloat = 9,
  kComplexDouble,
  kBool,
  kQInt8,
  kQUInt8,
  kQInt32,
  kBFloat16,
  kQUInt4x2,
};

// The IR's type for a scalar type, if it has one.
std::optional<DType> DTypeOf(int64_t scalar_type);
ScalarType ScalarTypeOf(DType dtype);
// Such as "torch.complex64".
std::string ScalarTypeName(int64_t scalar_type);

struct StoredTensor {
  int64_t scalar_type = kFloat;
  std::shared_ptr<const std::string> storage;
  // In elements.
  int64_t offset = 0;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
};

bool IsComplex(const StoredTensor& tensor);
// A complex tensor as a real one, with its two parts in a new last axis.
StoredTensor AsPairs(StoredTensor tensor);

Strides StridesOf(const StoredTensor& tensor);

// Checks that the view lies inside the storage. Quantized types give their
// integers, and bfloat16 is widened.
absl::StatusOr<Value> LoadTensor(Builder& b, const StoredTensor& tensor);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_STORED_TENSOR_H_
