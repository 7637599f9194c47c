// The Python values of a model, as the compiler sees them. An object never
// changes. Whatever can change is a cell of the Heap, which objects refer to.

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
enum class Cell : int32_t {};

struct None {};
// A variable before its first assignment.
struct Undefined {};
// TorchScript's placeholder on a path that never uses the value.
struct Uninitialized {};
// What cannot be represented. It is an error only when used.
struct Poison {
  std::string cause;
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

// One step from a storage towards a view: the window, or else a reshape.
struct ViewStep {
  std::optional<ir::ViewSpec> spec;
  Shape shape;
};

struct Tensor {
  Cell storage{};                                      // Holds a Value.
  std::shared_ptr<const std::vector<ViewStep>> steps;  // Null if not a view.
  // What the view shows for as long as the storage holds `base`.
  Value base;
  Value value;
  Strides strides;
  // Holds the tensor that this one has become, if an operator such as
  // unsqueeze_ has changed its shape. Views and detach() have an identity of
  // their own.
  Cell identity{};
  KeptAxes kept;
  // A trace wraps Python numbers in tensors. They still promote as numbers.
  bool is_python_number = false;
};

struct Tuple {
  Tuple();
  Tuple(Objects elements);  // NOLINT: its elements are a tuple.

  size_t size() const;
  const Object& operator[](size_t index) const;

  std::shared_ptr<const Objects> items;
  std::shared_ptr<const std::vector<std::string>> fields;  // Of a NamedTuple.
  // Of the tree of tuples below this one, so that both can be limited.
  int depth = 1;
  int64_t weight = 1;
  bool has_runs = false;
};

struct List {
  Cell items{};  // Holds a Tuple.
};

struct Dict {
  Cell items{};  // Holds a Tuple of keys and values in turn.
};

// What one IR value stands for.
enum class Leaf : uint8_t { kTensor, kInt, kBool, kReal, kStorage };

// In a list: as many elements as the first axis of `stacked` has. A null value
// stands for those that earlier steps of the enclosing loop have appended.
struct Run {
  Tensor stacked;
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
  std::optional<Cell> storage;  // Holds nothing, unless a write poisons it.
};

// A complex tensor, which can only be rearranged and taken apart.
struct Complex {
  Value real;
  Value imaginary;
  std::optional<Cell> storage;  // As for Packed.
};

// `value` once something was assigned, and until then None or an empty tensor.
struct Maybe {
  // 0 until then, and afterwards the SizeToken() that the value had.
  Expr token;
  std::shared_ptr<const Object> value;
  bool starts_as_none = false;
};

struct Instance {
  std::string class_name;
  std::string path;  // Such as "encoder.rnn".
  std::map<std::string, Cell> attributes;
};

// A dotted name, such as a function's; with `self`, the name of a method.
struct Symbol {
  std::string name;
  std::shared_ptr<Instance> self;
};

// A bare Value is the content of a storage, or a new tensor that has none yet.
struct Object
    : std::variant<None, Undefined, Uninitialized, Poison, Int, Bool, Real,
                   std::string, Value, Tensor, Tuple, List, Dict, Run, Packed,
                   Complex, Maybe, std::shared_ptr<Instance>, Symbol> {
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

// Whether the two are known to be one object, or equal and immutable.
bool Identical(const Object& a, const Object& b);

// Such as "a tensor", for messages.
std::string KindOf(const Object& object);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_OBJECT_H_
