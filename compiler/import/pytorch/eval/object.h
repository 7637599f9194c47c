// The Python values of a model, as the compiler sees them. Objects are
// immutable. Mutable data lives in slots of the Heap, which objects refer to.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_OBJECT_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_OBJECT_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/import/common/ir_names.h"
#include "compiler/import/common/kept_axes.h"
#include "compiler/import/pytorch/eval/strides.h"

namespace rnnvm::compiler::torch {

struct Object;
using Objects = std::vector<Object>;

// An index into the heap.
enum class HeapSlot : int32_t {};

struct None {};
// A variable before its first assignment.
struct Undefined {};
// TorchScript's placeholder on a path that never uses the value.
struct Uninitialized {};
// A value that cannot be represented. It is an error only when used.
struct Poison {
  std::string cause;
  // It comes from an unsupported operator, and spreads to what is computed from
  // it.
  bool is_deferred = false;
  // A write through it could then change a tensor that is kept.
  bool may_be_view = true;
};

struct Int {
  Expr value;
};
struct Bool {
  Expr value;
};
// A Python float: `known`, or else the rank-0 f64 `computed`.
struct Real {
  double known = 0;
  Value computed;
};

// One operation on the way from a storage to a view: `spec`, or else a reshape.
struct ViewOp {
  std::optional<ir::ViewSpec> spec;
  Shape shape;
};

struct Tensor {
  HeapSlot storage{};                                   // Holds a Value.
  std::shared_ptr<const std::vector<ViewOp>> view_ops;  // Null if not a view.
  // `value` caches the view, and is valid while the storage holds `base`.
  Value base;
  Value value;
  Strides strides;
  // Holds the tensor's new self, after an operator such as unsqueeze_ changed
  // its shape. Views and detach() have an identity of their own.
  HeapSlot identity{};
  KeptAxes kept;
  // A trace wraps Python numbers in tensors. They still promote as numbers.
  bool is_python_number = false;

  std::vector<ViewOp> ViewOps() const {
    return view_ops ? *view_ops : std::vector<ViewOp>();
  }
};

struct Tuple {
  Tuple();
  Tuple(Objects elements);  // NOLINT: its elements are a tuple.

  size_t size() const;
  const Object& operator[](size_t index) const;

  std::shared_ptr<const Objects> items;
  std::shared_ptr<const std::vector<std::string>> fields;  // If a NamedTuple.
  // The depth and leaf count of the nested tuples, which are limited.
  int depth = 1;
  int64_t weight = 1;
  bool has_stacked = false;
};

struct List {
  HeapSlot items{};  // Holds a Tuple.
};

struct Dict {
  HeapSlot items{};  // Holds a Tuple of keys and values in turn.
};

// What one IR value stands for. kPairs is a complex item of a list, with its
// two parts on a last axis.
enum class Leaf : uint8_t { kTensor, kInt, kBool, kReal, kStorage, kPairs };

// A list entry for several items, along the first axis of `tensor`. A null
// value stands for those that earlier steps of the enclosing loop appended.
struct StackedItems {
  Tensor tensor;
  Leaf element = Leaf::kTensor;
  // Whether the elements are views of `stacked`, and not copied into it.
  bool is_view = false;
};

// The data or the batch_sizes of a PackedSequence, kept padded.
struct Packed {
  Value padded;   // [T, B, ...]; null for batch_sizes.
  Value lengths;  // [B]
  Expr steps;     // T
  Expr longest;
  bool is_zero_padded = false;
  std::optional<HeapSlot> storage;  // Holds nothing, unless a write poisons it.
};

// A complex tensor, as two real ones of the same shape.
struct Complex {
  Tensor real;
  Tensor imaginary;
};

// Lazily initialised state: None or an empty tensor, until `value` is assigned.
struct Maybe {
  // 0 while unset; afterwards the SizeToken() of the assigned value.
  Expr token;
  std::shared_ptr<const Object> value;
  bool starts_as_none = false;
};

struct Instance {
  std::string class_name;
  std::string path;  // Such as "encoder.rnn".
  std::map<std::string, HeapSlot> attributes;
};

// A dotted name, such as a function's; with `self`, the name of a method.
struct Symbol {
  std::string name;
  std::shared_ptr<Instance> self;
};

// A bare Value is the content of a storage, or a new tensor that has none yet.
struct Object
    : std::variant<None, Undefined, Uninitialized, Poison, Int, Bool, Real,
                   std::string, Value, Tensor, Tuple, List, Dict, StackedItems,
                   Packed, Complex, Maybe, std::shared_ptr<Instance>, Symbol> {
  using variant::variant;

  template <typename T>
  const T* As() const {
    return std::get_if<T>(this);
  }
  template <typename T>
  bool Is() const {
    return std::holds_alternative<T>(*this);
  }
  bool IsNumber() const { return Is<Int>() || Is<Bool>() || Is<Real>(); }
  bool IsTensor() const {
    return Is<Tensor>() || Is<Value>() || Is<Packed>() || Is<Complex>();
  }
};

// Whether the two are known to be the same object, or equal and immutable.
bool Identical(const Object& a, const Object& b);

// Such as "a tensor", for messages.
std::string KindOf(const Object& object);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_OBJECT_H_
