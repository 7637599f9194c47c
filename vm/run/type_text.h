// Spells a tensor's type for an error message.

#ifndef RNNVM_VM_RUN_TYPE_TEXT_H_
#define RNNVM_VM_RUN_TYPE_TEXT_H_

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "vm/load/program.h"

namespace rnnvm::vm {

// Such as "f32[B, 40]", without allocating.
class TypeText {
 public:
  TypeText(rnnvm_dtype dtype, int rank, const int64_t* shape,
           const char* const* names = nullptr) {
    Append("%s[", rnnvm_dtype_name(dtype));
    for (int axis = 0; axis < std::min(rank, kMaxRank); ++axis) {
      if (axis > 0) Append("%s", ", ");
      if (names != nullptr) {
        Append("%s", names[axis]);
      } else {
        Append("%" PRId64, shape[axis]);
      }
    }
    Append("%s", "]");
  }

  const char* c_str() const { return text_.data(); }

 private:
  template <typename T>
  void Append(const char* format, T value) {
    const size_t used = std::strlen(text_.data());
    std::snprintf(text_.data() + used, text_.size() - used, format, value);
  }

  std::array<char, 200> text_ = {};
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_RUN_TYPE_TEXT_H_
