// A dense, row-major array that owns its elements.

#ifndef RNNVM_TOOLS_CLI_ARRAY_H_
#define RNNVM_TOOLS_CLI_ARRAY_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "rnnvm/rnnvm.h"

namespace rnnvm::cli {

// How a sound file holds its samples.
struct SoundFormat {
  int rate = 0;      // In Hz. 0 for an array that is no sound.
  int encoding = 0;  // As libsndfile numbers it.
};

struct Array {
  std::string name;
  rnnvm_dtype dtype = RNNVM_F32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
  int time_axis = -1;  // Of a sound, or of a stream's input or output.
  SoundFormat sound;

  bool IsSound() const { return sound.rate > 0; }
  // These three work along `time_axis`. Positions past the end are zeros.
  int64_t length() const { return shape[time_axis]; }
  Array Slice(int64_t begin, int64_t count) const;
  void Overwrite(int64_t begin, const Array& part);

  // The bytes that the shape and the type call for.
  size_t WantedBytes() const;
  int64_t Count() const { return bytes.size() / rnnvm_dtype_size(dtype); }
  bool IsFloat() const {
    return dtype == RNNVM_F32 || dtype == RNNVM_F16 || dtype == RNNVM_F64;
  }
  double RealAt(int64_t index) const;
  const std::byte* AddressOf(int64_t index) const {
    return bytes.data() + index * rnnvm_dtype_size(dtype);
  }
  void SetReal(int64_t index, double value);
  // These two are for arrays that are not of floats.
  void SetInteger(int64_t index, int64_t value);
  int64_t IntegerAt(int64_t index) const;
  std::string TextAt(int64_t index) const;
  // Such as "f32[2, 3]".
  std::string Type() const;
  // Such as "[1, 2]" for the last element of that.
  std::string PositionOf(int64_t index) const;
};

using Arrays = std::vector<Array>;

// The name, the type, and a line for each row, with the middle of a large array
// left out.
std::string ToText(const Array& array);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_ARRAY_H_
