#include "compiler/import/pytorch/eval/stored_tensor.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/import/common/file.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler::torch {
namespace {

constexpr std::array<std::pair<ScalarType, DType>, kDTypeCount> kTypes = {
    {{kByte, DType::kU8},
     {kChar, DType::kI8},
     {kShort, DType::kI16},
     {kInt, DType::kI32},
     {kLong, DType::kI64},
     {kHalf, DType::kF16},
     {kFloat, DType::kF32},
     {kDouble, DType::kF64},
     {kBool, DType::kBool}}};

std::optional<DType> HeldAs(int64_t scalar_type) {
  switch (scalar_type) {
    case kQInt8:
      return DType::kI8;
    case kQUInt8:
      return DType::kU8;
    case kQInt32:
      return DType::kI32;
    case kBFloat16:
      return DType::kF32;
    default:
      return DTypeOf(scalar_type);
  }
}

bool FitsStorage(const StoredTensor& tensor, int64_t available) {
  int64_t last = tensor.offset;
  if (last < 0 || last >= available) return false;
  for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
    if (tensor.sizes[axis] == 1) continue;
    const int64_t stride = tensor.strides[axis];
    if (stride < 0 || stride > available) return false;
    last += stride * (tensor.sizes[axis] - 1);
    if (last >= available) return false;
  }
  return true;
}

// Appends the elements from `offset` on, over the axes from `axis` on.
void AppendDense(const StoredTensor& tensor, int width, size_t axis,
                 int64_t offset, std::string& dense) {
  const bool is_row =
      axis + 1 == tensor.sizes.size() && tensor.strides[axis] == 1;
  if (is_row || axis == tensor.sizes.size()) {
    dense.append(*tensor.storage, offset * width,
                 (is_row ? tensor.sizes[axis] : 1) * width);
    return;
  }
  for (int64_t index = 0; index < tensor.sizes[axis]; ++index) {
    AppendDense(tensor, width, axis + 1, offset + index * tensor.strides[axis],
                dense);
  }
}

}  // namespace

std::optional<DType> DTypeOf(int64_t scalar_type) {
  for (const auto& [theirs, ours] : kTypes) {
    if (theirs == scalar_type) return ours;
  }
  return std::nullopt;
}

ScalarType ScalarTypeOf(DType dtype) {
  return std::ranges::find_if(
             kTypes, [&](const auto& pair) { return pair.second == dtype; })
      ->first;
}

std::string ScalarTypeName(int64_t scalar_type) {
  const std::vector<std::string> names = absl::StrSplit(
      "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 "
      "complex64 complex128 bool qint8 quint8 qint32 "
      "bfloat16 quint4x2 quint2x4 bits1x8 bits2x4 bits4x2 bits8 bits16 "
      "float8_e5m2 float8_e4m3fn float8_e5m2fnuz "
      "float8_e4m3fnuz uint16 uint32 uint64",
      ' ');
  return scalar_type >= 0 && scalar_type < std::ssize(names)
             ? "torch." + names[scalar_type]
             : "unknown";
}

bool IsComplex(const StoredTensor& tensor) {
  return tensor.scalar_type == kComplexFloat ||
         tensor.scalar_type == kComplexDouble;
}

StoredTensor AsPairs(StoredTensor tensor) {
  // A clamped number fits no storage, just as the original did not.
  const auto doubled = [](int64_t count) {
    return 2 * std::clamp<int64_t>(count, -1, kMaxFileBytes);
  };
  tensor.scalar_type = tensor.scalar_type == kComplexFloat ? kFloat : kDouble;
  tensor.offset = doubled(tensor.offset);
  for (int64_t& stride : tensor.strides) stride = doubled(stride);
  tensor.sizes.push_back(2);
  tensor.strides.push_back(1);
  return tensor;
}

Strides StridesOf(const StoredTensor& tensor) {
  const Shape strides(tensor.strides.begin(), tensor.strides.end());
  const Shape sizes(tensor.sizes.begin(), tensor.sizes.end());
  return IsContiguous(strides, sizes) == 1 ? Contiguous() : strides;
}

absl::StatusOr<Value> LoadTensor(Builder& b, const StoredTensor& tensor) {
  const std::optional<DType> dtype = HeldAs(tensor.scalar_type);
  if (!dtype)
    return Invalid(
        "its type, ", ScalarTypeName(tensor.scalar_type),
        ", is not supported. Save it as torch.float32 or torch.int64.");
  const bool is_narrow = tensor.scalar_type == kBFloat16;
  const int width = is_narrow ? 2 : SizeOf(*dtype);
  const auto count = CountElements(tensor.sizes, kMaxFileBytes / width);
  if (!count || tensor.sizes.size() > kMaxRank ||
      tensor.sizes.size() != tensor.strides.size() ||
      (*count > 0 && !FitsStorage(tensor, tensor.storage->size() / width))) {
    return Invalid(
        "its shape [", absl::StrJoin(tensor.sizes, ", "), "] does not fit the ",
        tensor.storage->size(),
        " bytes that are stored. The file is damaged; save it again.");
  }
  // An axis that repeats one element is stored once.
  StoredTensor distinct = tensor;
  for (size_t axis = 0; axis < tensor.sizes.size() && *count > 0; ++axis) {
    if (tensor.strides[axis] == 0) distinct.sizes[axis] = 1;
  }
  const double bytes =
      static_cast<double>(CountElements(distinct.sizes).value_or(0)) * width;
  b.graph().fold_allowance.Earn(
      std::min<double>(bytes, tensor.storage->size()));
  if (!b.Afford(bytes)) return b.status();
  std::string dense;
  dense.reserve(static_cast<size_t>(bytes));
  if (*count > 0) AppendDense(distinct, width, 0, tensor.offset, dense);
  if (is_narrow) dense = Widen(dense, width, Narrow::kBFloat16);
  return b.BroadcastTo(
      b.Constant(*dtype, distinct.sizes, std::as_bytes(std::span(dense))),
      Shape(tensor.sizes.begin(), tensor.sizes.end()));
}

}  // namespace rnnvm::compiler::torch
