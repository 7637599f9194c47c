#include "tools/cli/array.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/reference/element.h"
#include "tools/cli/text.h"

namespace rnnvm::cli {
namespace {

// Joins text_of(0), ..., text_of(count - 1), or only those at either end.
std::string JoinEnds(int64_t count, const char* separator,
                     const std::function<std::string(int64_t)>& text_of) {
  constexpr int64_t kShownAtEachEnd = 8;
  std::vector<std::string> texts;
  for (int64_t index = 0; index < count; ++index) {
    if (index == kShownAtEachEnd && count > 2 * kShownAtEachEnd) {
      texts.emplace_back("...");
      index = count - kShownAtEachEnd;
    }
    texts.push_back(text_of(index));
  }
  return absl::StrJoin(texts, separator);
}

// Copies the positions along time that both arrays have.
void CopyPositions(Array& to, int64_t to_begin, const Array& from,
                   int64_t from_begin) {
  const int64_t count =
      std::min(to.length() - to_begin, from.length() - from_begin);
  if (count <= 0 || from.bytes.empty()) return;
  int64_t rows = 1;
  for (int axis = 0; axis < from.time_axis; ++axis) rows *= from.shape[axis];
  const int64_t width = std::ssize(from.bytes) / (rows * from.length());
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(from.bytes.begin() + (row * from.length() + from_begin) * width,
                count * width,
                to.bytes.begin() + (row * to.length() + to_begin) * width);
  }
}

}  // namespace

Array Array::Slice(int64_t begin, int64_t count) const {
  Array part = {name, dtype, shape, {}, time_axis, sound};
  part.shape[time_axis] = count;
  part.bytes.resize(part.WantedBytes());
  CopyPositions(part, 0, *this, begin);
  return part;
}

void Array::Overwrite(int64_t begin, const Array& part) {
  CopyPositions(*this, begin, part, 0);
}

size_t Array::WantedBytes() const {
  size_t size = rnnvm_dtype_size(dtype);
  for (const int64_t extent : shape) size *= extent;
  return size;
}

void Array::SetReal(int64_t index, double value) {
  const auto type = static_cast<DType>(dtype);
  kernels::StoreFloat(&bytes[index * SizeOf(type)], type, value);
}

void Array::SetInteger(int64_t index, int64_t value) {
  const auto type = static_cast<DType>(dtype);
  kernels::StoreInteger(&bytes[index * SizeOf(type)], type, value);
}

double Array::RealAt(int64_t index) const {
  return kernels::LoadFloat(AddressOf(index), static_cast<DType>(dtype));
}

int64_t Array::IntegerAt(int64_t index) const {
  return kernels::LoadInteger(AddressOf(index), static_cast<DType>(dtype));
}

std::string Array::TextAt(int64_t index) const {
  return IsFloat() ? absl::StrFormat("%.7g", RealAt(index))
                   : absl::StrCat(IntegerAt(index));
}

std::string Array::Type() const {
  return absl::StrCat(rnnvm_dtype_name(dtype), "[", absl::StrJoin(shape, ", "),
                      "]");
}

std::string Array::PositionOf(int64_t index) const {
  std::vector<int64_t> position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    position[axis] = index % shape[axis];
  }
  return absl::StrCat("[", absl::StrJoin(position, ", "), "]");
}

std::string ToText(const Array& array) {
  std::string title =
      absl::StrCat(PlainText(array.name), ": ", array.Type(), "\n");
  if (array.Count() == 0) return title;
  const int64_t columns = array.shape.empty() ? 1 : array.shape.back();
  const auto row_text = [&](int64_t row) {
    return JoinEnds(columns, " ", [&](int64_t column) {
      return array.TextAt(row * columns + column);
    });
  };
  return absl::StrCat(
      title, "  ", JoinEnds(array.Count() / columns, "\n  ", row_text), "\n");
}

}  // namespace rnnvm::cli
