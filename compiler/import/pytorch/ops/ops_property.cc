// Sizes, types, conversions and assertions.

#include <cstdint>

#include "compiler/import/pytorch/eval/stored_tensor.h"
#include "compiler/import/pytorch/ops/operators.h"
#include "compiler/import/pytorch/ops/results.h"

namespace rnnvm::compiler::torch {
namespace {

// Argument 0 where only its type matters, without unpacking or resolving it.
Value Typical(Call& call) {
  const Object self = call.Raw(0);
  if (const auto* packed = self.As<Packed>())
    return packed->padded ? packed->padded : packed->lengths;
  return self.Is<Maybe>() ? ToValue(call.heap, *self.As<Maybe>()->value)
                          : call.Input();
}

// The size of one axis, or of all together.
Expr Extent(Call& call, std::optional<int64_t> axis) {
  const Object self = call.Raw(0);
  if (const auto* packed = self.As<Packed>()) {
    if (!packed->padded) return packed->longest;
    if (axis == -1 && packed->padded.rank() > 2) return packed->padded.dim(-1);
  }
  const auto* maybe = self.As<Maybe>();
  const bool may_be_empty = maybe != nullptr && axis.value_or(0) == 0;
  const Value x = may_be_empty ? Typical(call) : call.Input();
  const Expr size =
      axis ? x.dim(call.b.Axis(*axis, x.rank())) : Product(x.shape());
  return may_be_empty ? Select(maybe->token, size, 0) : size;
}

Object Size(Call& call) {
  if (call.Has(1, "dim")) return Int{Extent(call, call.Integer(1, "dim"))};
  const Object self = call.Raw(0);
  const auto* maybe = self.As<Maybe>();
  const Value x = maybe ? Typical(call) : call.Input();
  Objects sizes;
  for (const Expr& size : x.shape()) sizes.push_back(Int{size});
  const List list = call.heap.NewList(std::move(sizes));
  if (maybe == nullptr) return list;
  // A list's own token is 1, so 2 stands for the sizes of an earlier call.
  const Expr is_stale =
      NotEqual(maybe->token, SizeToken(call.heap, *maybe->value));
  return Maybe{Select(maybe->token, 1 + is_stale, 0),
               std::make_shared<const Object>(list)};
}

Object Rank(Call& call) {
  const Object self = call.Raw(0);
  if (const auto* packed = self.As<Packed>())
    return Int{packed->padded ? packed->padded.rank() - 1 : 1};
  const int rank = Typical(call).rank();
  return Int{self.Is<Maybe>() ? Select(self.As<Maybe>()->token, rank, 1)
                              : rank};
}

Object Converted(Call& call, DType dtype, bool copy) {
  if (dtype == Typical(call).dtype() && !copy && !IsPythonNumber(call.Raw(0)))
    return call.Raw(0);
  return call.b.Cast(call.Input(), dtype);
}

// Its overloads start with a dtype, a tensor, or a device and then a dtype.
Object To(Call& call) {
  const Object second = call.Raw(1);
  const bool has_device = second.Is<std::string>() || second.Is<None>();
  DType dtype =
      second.IsTensor() ? call.TensorAt(1).dtype() : Typical(call).dtype();
  int next = 2;
  if (!second.IsTensor() && !(has_device && call.Raw(2).Is<Bool>())) {
    dtype = call.Type(has_device ? 2 : 1, dtype);
    next += has_device;
  }
  const Object copy = call.Raw(next + 1, "copy");
  call.IgnoreFrom(1);
  return Converted(call, dtype, copy.Is<Bool>() && copy.As<Bool>()->value != 0);
}

Object Alias(Call& call) {
  const Object self = call.Raw(0);
  if (!self.Is<Tensor>()) return self;
  Tensor alias = call.heap.NewIdentity(call.Self());
  alias.is_python_number = false;
  return alias;
}

Object MakeContiguous(Call& call) {
  const Object self = call.Raw(0);
  if (!self.Is<Tensor>()) return self;
  const Tensor tensor = call.Self();
  const bool is_plain = call.Integer(1, "memory_format", 0) == 0;
  const Value value = call.Input();
  return ViewOrCopy(
      call.heap, tensor,
      is_plain ? IsContiguous(tensor.strides, value.shape()) : std::nullopt,
      is_plain ? Contiguous() : std::nullopt);
}

Object Assert(Call& call) {
  const Expr condition = ToCondition(call.heap, call.Get(0));
  call.b.Check(condition,
               call.String(1, "assert_msg", "an assertion of the model fails"));
  return None();
}

// For hints to PyTorch's own compiler, and warnings.
Object Nothing(Call& call) {
  call.IgnoreFrom(0);
  return None();
}

Lowering Answer(const Object& answer) {
  return [answer](Call& call) {
    call.IgnoreFrom(0);
    return answer;
  };
}

}  // namespace

void AddPropertyOperators(OperatorTable& table) {
  for (const char* name : {"alias", "cpu", "data", "detach", "lift_fresh",
                           "resolve_conj", "resolve_neg", "wait"})
    table[name] = Alias;
  for (const char* name :
       {"_assert_tensor_metadata", "profiler::_record_function_exit",
        "set_grad_enabled", "sym_constrain_range",
        "sym_constrain_range_for_size", "warn"})
    table[name] = Nothing;
  for (const char* name :
       {"_nested_tensor_from_mask_left_aligned", "is_autocast_enabled",
        "is_cuda", "is_nested", "is_quantized", "is_sparse"})
    table[name] = Answer(Bool{0});
  table["Bool"] = table["is_nonzero"] = [](Call& call) {
    return Bool{ToCondition(call.heap, call.Get(0))};
  };
  table["Float"] = table["sym_float"] = [](Call& call) -> Object {
    const Object number = call.Get(0);
    if (number.Is<Int>() && number.As<Int>()->value.IsConstant())
      return Real{call.Number(0, "")};
    return number.Is<Real>() ? number
                             : FromValue(call.heap, call.Input(), Leaf::kReal);
  };
  table["Int"] =
      table["sym_int"] = [](Call& call) { return Int{call.Size(0, "")}; };
  table["NumToTensor"] = [](Call& call) {
    Tensor wrapped = call.heap.NewTensor(call.Input());
    wrapped.is_python_number = true;
    return wrapped;
  };
  table["_assert_scalar"] = table["_assert_async"] = Assert;
  table["_to_copy"] = [](Call& call) {
    return Converted(call, call.Type(Call::kKeyword, call.Input().dtype()),
                     /*copy=*/true);
  };
  table["clone"] = table["to_dense"] = [](Call& call) { return call.Input(); };
  table["contiguous"] = MakeContiguous;
  table["device"] = Answer(std::string("cpu"));
  table["dim"] = Rank;
  table["get_autocast_dtype"] = Answer(Int{kBFloat16});
  table["profiler::_record_function_enter"] =
      table["profiler::_record_function_enter_new"] =
          Answer(std::string("a profiler's label"));
  table["dtype"] = [](Call& call) {
    return Int{ScalarTypeOf(Typical(call).dtype())};
  };
  // Python's default, which keeps modules off their fused inference kernels.
  table["is_grad_enabled"] = Answer(Bool{1});
  table["requires_grad"] = [](Call& call) {
    return Bool{Typical(call).is_constant()};
  };
  table["is_floating_point"] = [](Call& call) {
    return Bool{Typical(call).is_float()};
  };
  table["item"] = table["_local_scalar_dense"] = [](Call& call) {
    return ToNumber(call.heap, call.Input());
  };
  table["len"] = [](Call& call) { return Int{Extent(call, 0)}; };
  table["numel"] = table["sym_numel"] = [](Call& call) {
    return Int{Extent(call, std::nullopt)};
  };
  table["size"] = table["sym_size"] = Size;
  table["to"] = To;
  table["type_as"] = [](Call& call) {
    return Converted(call, call.TensorAt(1, "other").dtype(), /*copy=*/false);
  };
}

}  // namespace rnnvm::compiler::torch
