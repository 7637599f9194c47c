// The arguments of one ATen call, from either of PyTorch's formats.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_OPS_CALL_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_OPS_CALL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/import/pytorch/eval/conversions.h"
#include "compiler/import/pytorch/eval/lazy_state.h"

namespace rnnvm::compiler::torch {

// An argument has a name, a position, or both.
struct Argument {
  Object object;
  std::string name;
  bool is_positional = true;
};

using Arguments = std::vector<Argument>;

// An accessor takes the position and the name that the operator's schema has.
// An argument that is absent or None takes the fallback, and is required if
// there is none. On an error the builder fails and the result is harmless.
class Call {
 public:
  // The position of an argument that can only be given by name.
  static constexpr int kKeyword = -1;

  Call(Heap& memory, Arguments arguments);

  int count() const { return static_cast<int>(arguments_.size()); }
  // None if absent. Unlike Get(), this leaves a Maybe as it is.
  Object Raw(int position, const char* name = "");
  Object Get(int position, const char* name = "") {
    return Resolve(heap, Raw(position, name));
  }
  bool Has(int position, const char* name = "") {
    return !Raw(position, name).Is<None>();
  }
  // Marks arguments from `position` on as read: they cannot affect the result.
  void IgnoreFrom(int position);

  // The first argument, as an alias and as its present value.
  Tensor Self();
  Value Input() { return TensorAt(0); }
  Value TensorAt(int position, const char* name = "") {
    return ToValue(heap, Get(position, name));
  }
  Value OptionalTensor(int position, const char* name) {
    return Has(position, name) ? TensorAt(position, name) : Value();
  }
  Sequence Tensors(int position, const char* name);
  // A list whose length is known.
  Objects ItemsAt(int position, const char* name);

  Expr Size(int position, const char* name,
            const std::optional<Expr>& fallback = {});
  int64_t Integer(int position, const char* name,
                  std::optional<int64_t> fallback = {});
  bool Flag(int position, const char* name, bool fallback = false) {
    return Integer(position, name, fallback) != 0;
  }
  double Number(int position, const char* name,
                std::optional<double> fallback = {});
  std::string String(int position, const char* name,
                     const std::string& fallback);
  // A rank-0 tensor counts as having one axis, as in PyTorch.
  int Axis(int position, const char* name, int rank,
           std::optional<int64_t> fallback = {});
  // For the lists, one number is a list of one, and absent is empty.
  Shape Sizes(int position, const char* name);
  std::vector<int64_t> Integers(int position, const char* name);
  // One entry for each of `count` axes; a single one stands for all.
  std::vector<int64_t> PerAxis(int position, const char* name, int count,
                               std::vector<int64_t> fallback = {});
  // An empty list means every axis.
  std::vector<int> Axes(int position, const char* name, int rank);
  DType Type(int position, DType fallback);

  // Refuses any argument that no accessor has read.
  void RefuseUnread();

  Heap& heap;
  Builder& b;

 private:
  Arguments arguments_;
  std::vector<bool> read_;
};

// A number, or a tensor that a trace has wrapped one in.
bool IsPythonNumber(const Object& object);

// The type of a tensor that is made from this object and its `value`.
DType DefaultType(const Object& object, Value value);

// Converts tensors and numbers to the type that PyTorch computes them in.
// With `to_float`, integers become floats before any is narrowed.
Values Promote(Heap& heap, const Objects& operands, bool to_float = false);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_OPS_CALL_H_
