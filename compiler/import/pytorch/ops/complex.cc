#include "compiler/import/pytorch/ops/complex.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/pytorch/eval/stored_tensor.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

Tensor AsPart(Heap& heap, const Object& object) {
  Tensor part = object.Is<Tensor>() ? *object.As<Tensor>()
                                    : heap.NewTensor(ToValue(heap, object));
  part.is_python_number = IsPythonNumber(object);
  // PyTorch interleaves the parts, so our strides say nothing about its own.
  part.strides = std::nullopt;
  return part;
}

// Joins the results for each part. One that is no tensor, such as a size, is
// the same for both.
Object JoinParts(Heap& heap, const Object& real, const Object& imaginary) {
  if (real.IsTensor() || real.Is<StackedItems>() || real.Is<Real>())
    return Complex{AsPart(heap, real), AsPart(heap, imaginary)};
  if (!real.Is<List>() || !heap.b.ok()) return real;
  Objects items = *heap.Items(real).items;
  const Tuple others = heap.Items(imaginary);
  for (size_t k = 0; k < items.size(); ++k)
    items[k] = JoinParts(heap, items[k], others[k]);
  return heap.NewList(std::move(items));
}

bool IsComplexItem(const Object& item) {
  const auto* stack = item.As<StackedItems>();
  return stack ? stack->element == Leaf::kPairs : item.Is<Complex>();
}

Object PartOf(Heap& heap, const Object& object, bool imaginary) {
  if (object.Is<StackedItems>() && IsComplexItem(object)) {
    const Complex z = FromPairs(heap, object.As<StackedItems>()->tensor);
    return StackedItems{imaginary ? z.imaginary : z.real};
  }
  if (const auto* z = object.As<Complex>())
    return imaginary ? z->imaginary : z->real;
  if (object.Is<List>()) {
    Objects items = *heap.Items(object).items;
    for (Object& item : items) item = PartOf(heap, item, imaginary);
    return heap.NewList(std::move(items));
  }
  if (!imaginary || object.Is<None>()) return object;
  if (IsPythonNumber(object)) return Real{0};
  return CallOperator(heap, "zeros_like", {{object}});
}

bool HoldsComplex(Heap& heap, const Object& object) {
  return object.Is<Complex>() ||
         (object.Is<List>() &&
          std::ranges::any_of(*heap.Items(object).items, IsComplexItem));
}

// The operators that treat the two parts alike, with the positions of their
// complex arguments.
const std::map<std::string, std::vector<size_t>>& PartwiseOperators() {
  static const auto* const operators = [] {
    auto* all = new std::map<std::string, std::vector<size_t>>{
        {"add", {0, 1}},
        {"constant_pad_nd", {0, 2}},
        {"copy", {0, 1}},
        {"fill", {0, 1}},
        {"index_put", {0, 2}},
        {"masked_fill", {0, 2}},
        {"pad", {0, 3}},
        {"rsub", {0, 1}},
        {"select_scatter", {0, 1}},
        {"slice_scatter", {0, 1}},
        {"sub", {0, 1}},
        {"where", {1, 2}},
        {"zeros", {}}};
    for (const char* name : {"_to_copy",
                             "_unsafe_view",
                             "alias",
                             "cat",
                             "chunk",
                             "clone",
                             "concat",
                             "contiguous",
                             "cumsum",
                             "detach",
                             "dim",
                             "empty_like",
                             "expand",
                             "flatten",
                             "flip",
                             "gather",
                             "index",
                             "index_select",
                             "lift_fresh",
                             "lift_fresh_copy",
                             "mT",
                             "mean",
                             "movedim",
                             "narrow",
                             "neg",
                             "new_zeros",
                             "numel",
                             "permute",
                             "repeat",
                             "reshape",
                             "resolve_conj",
                             "roll",
                             "scalar_tensor",
                             "select",
                             "size",
                             "slice",
                             "split",
                             "split_with_sizes",
                             "squeeze",
                             "stack",
                             "sum",
                             "sym_size",
                             "t",
                             "tensor",
                             "tensor_split",
                             "to",
                             "transpose",
                             "unbind",
                             "unflatten",
                             "unfold",
                             "unsqueeze",
                             "view",
                             "zero",
                             "zeros_like"})
      (*all)[name] = {0};
    return all;
  }();
  return *operators;
}

// Gives a `dtype` argument the type of the parts. Returns whether it named a
// complex type, if there is one.
std::optional<bool> TakeComplexType(const std::string& name,
                                    Arguments& arguments) {
  for (size_t k = 0; k < arguments.size(); ++k) {
    const auto* type = arguments[k].object.As<Int>();
    if (type == nullptr ||
        (arguments[k].name != "dtype" && !(name == "to" && k < 3)))
      continue;
    const bool is_double = type->value == kComplexDouble;
    if (!is_double && type->value != kComplexFloat) return false;
    arguments[k].object = Int{is_double ? kDouble : kFloat};
    return true;
  }
  return std::nullopt;
}

ComplexValue FromPolar(Builder& b, Value size, Value angle) {
  return {b.Mul(size, b.Map(Function::kCos, {angle})),
          b.Mul(size, b.Map(Function::kSin, {angle}))};
}

Value SquaredSize(Builder& b, const ComplexValue& z) {
  const Value real_square = Square(b, z.real);
  return b.Add(real_square, Square(b, z.imaginary));
}

Value AngleOf(Builder& b, const ComplexValue& z) {
  return b.Map(Function::kAtan2,
               {z.imaginary ? z.imaginary : Like(b, z.real, 0), z.real});
}

ComplexValue RealPower(Builder& b, const ComplexValue& z, Value exponent) {
  const Value size =
      b.Map(Function::kPow, {SquaredSize(b, z), Scale(b, exponent, 0.5)});
  return FromPolar(b, size, b.Mul(AngleOf(b, z), exponent));
}

// For an operator that is linear in each of its two arguments.
Object ComplexProduct(Heap& heap, const std::string& name, const Object& x,
                      const Object& y) {
  const auto term = [&](bool x_imaginary, bool y_imaginary) {
    return CallOperator(
        heap, name,
        {{PartOf(heap, x, x_imaginary)}, {PartOf(heap, y, y_imaginary)}});
  };
  const Object real = term(false, false);
  if (!x.Is<Complex>() || !y.Is<Complex>())
    return JoinParts(heap, real, term(x.Is<Complex>(), y.Is<Complex>()));
  const Object difference =
      CallOperator(heap, "sub", {{real}, {term(true, true)}});
  return JoinParts(
      heap, difference,
      CallOperator(heap, "add", {{term(false, true)}, {term(true, false)}}));
}

// Functions of one complex tensor. Null for any other name.
ComplexValue ComplexFunction(Builder& b, const std::string& name,
                             const ComplexValue& z) {
  if (name == "abs") return {b.Map(Function::kSqrt, {SquaredSize(b, z)})};
  if (name == "exp")
    return FromPolar(b, b.Map(Function::kExp, {z.real}), z.imaginary);
  if (name == "log")
    return {Scale(b, b.Map(Function::kLog, {SquaredSize(b, z)}), 0.5),
            AngleOf(b, z)};
  if (name == "sqrt") return RealPower(b, z, Like(b, z.real, 0.5));
  if (name != "reciprocal") return {};
  const Value divisor = SquaredSize(b, z);
  return {b.Div(z.real, divisor), b.Div(Scale(b, z.imaginary, -1), divisor)};
}

std::optional<Object> ComplexArithmetic(Heap& heap, const std::string& name,
                                        const Arguments& arguments) {
  const Object& x = arguments[0].object;
  if (arguments.size() == 1 && x.Is<Complex>()) {
    if (name == "square") return ComplexProduct(heap, "mul", x, x);
    if (name == "dtype")
      return Int{ToComplex(heap, x).real.dtype() == DType::kF64
                     ? kComplexDouble
                     : kComplexFloat};
    const ComplexValue z = ComplexFunction(heap.b, name, ToComplex(heap, x));
    if (z.real) return FromComplex(heap, z);
  }
  if (arguments.size() != 2) return std::nullopt;
  const Object& y = arguments[1].object;
  if (name == "mul" || name == "matmul" || name == "mm" || name == "bmm")
    return ComplexProduct(heap, name, x, y);
  if (name == "div" || name == "true_divide") {
    return y.Is<Complex>()
               ? ComplexProduct(heap, "mul", x,
                                CallOperator(heap, "reciprocal", {{y}}))
               : ComplexProduct(heap, name, x, y);
  }
  if (name != "pow" || y.Is<Complex>()) return std::nullopt;
  if (AsKnownReal(y) == 2) return ComplexProduct(heap, "mul", x, x);
  const ComplexValue z = ToComplex(heap, x);
  return FromComplex(
      heap,
      RealPower(heap.b, z, heap.b.Cast(ToValue(heap, y), z.real.dtype())));
}

Object Conjugate(Call& call, bool is_view) {
  const Object self = call.Get(0);
  if (!self.Is<Complex>()) return self;
  const ComplexValue z = ToComplex(call.heap, self);
  Object result = FromComplex(
      call.heap, {z.real, call.b.Map(Function::kNeg, {z.imaginary})});
  if (is_view) call.heap.MayAlias(result, {self});
  return result;
}

// A tensor from two others, or a Python number from two others.
Object MakeComplex(Call& call, bool is_number) {
  const Object real = call.Get(0, "real");
  const Object imaginary = call.Get(1, "imag");
  if (is_number)
    return Complex{AsPart(call.heap, real), AsPart(call.heap, imaginary)};
  const Values parts = Promote(call.heap, {real, imaginary});
  const Shape shape =
      call.b.BroadcastShapes(parts[0].shape(), parts[1].shape());
  return FromComplex(call.heap, {call.b.BroadcastTo(parts[0], shape),
                                 call.b.BroadcastTo(parts[1], shape)});
}

}  // namespace

ComplexValue ToComplex(Heap& heap, const Object& object) {
  const auto* z = object.As<Complex>();
  if (z == nullptr) return {ToValue(heap, object)};
  return {heap.Read(z->real), heap.Read(z->imaginary)};
}

Object FromComplex(Heap& heap, const ComplexValue& z) {
  if (!z.imaginary) return heap.NewTensor(z.real, std::nullopt);
  return Complex{AsPart(heap, z.real), AsPart(heap, z.imaginary)};
}

std::optional<Object> CallOnComplex(Heap& heap, const std::string& name,
                                    Arguments arguments) {
  const std::optional<bool> asks_for_complex = TakeComplexType(name, arguments);
  const bool has_complex =
      std::ranges::any_of(arguments, [&](const Argument& argument) {
        return HoldsComplex(heap, argument.object);
      });
  if (!asks_for_complex.value_or(has_complex)) return std::nullopt;
  const bool in_place = name.ends_with('_');
  if (in_place && !arguments[0].object.Is<Complex>()) return std::nullopt;
  const std::string plain = name.substr(0, name.size() - (in_place ? 1 : 0));
  const auto partwise = PartwiseOperators().find(plain);
  // The type of the other tensor in to(other) decides whether a part is
  // dropped.
  const bool takes_type =
      name == "to" && arguments.size() > 1 && arguments[1].object.IsTensor();
  if (partwise != PartwiseOperators().end() && !takes_type) {
    std::vector<Arguments> parts(2, arguments);
    for (const size_t k : partwise->second) {
      for (size_t part = 0; part < 2 && k < arguments.size(); ++part) {
        if (arguments[k].is_positional || arguments[k].name == "value")
          parts[part][k].object = PartOf(heap, arguments[k].object, part == 1);
      }
    }
    const auto is_left = [&](const Argument& argument) {
      return HoldsComplex(heap, argument.object);
    };
    if (std::ranges::any_of(parts[0], is_left)) return std::nullopt;
    const Object real = CallOperator(heap, name, parts[0]);
    return JoinParts(heap, real, CallOperator(heap, name, parts[1]));
  }
  std::optional<Object> result = ComplexArithmetic(heap, plain, arguments);
  if (!result || !in_place) return result;
  return CallOperator(heap, "copy_", {arguments[0], {*result}});
}

void AddComplexOperators(OperatorTable& table) {
  table["Complex"] = With(MakeComplex, /*is_number=*/true);
  table["angle"] = [](Call& call) {
    const ComplexValue z = ToComplex(call.heap, call.Get(0));
    return AngleOf(call.b, {AsFloat(call.b, z.real), z.imaginary});
  };
  table["complex"] = With(MakeComplex, /*is_number=*/false);
  table["conj"] = table["_conj"] = With(Conjugate, /*is_view=*/true);
  table["conj_physical"] = With(Conjugate, /*is_view=*/false);
  table["imag"] = [](Call& call) {
    return PartOf(call.heap, call.Get(0), true);
  };
  table["is_complex"] = [](Call& call) {
    return Bool{call.Get(0).Is<Complex>()};
  };
  table["polar"] = [](Call& call) {
    return FromComplex(
        call.heap, FromPolar(call.b, call.Input(), call.TensorAt(1, "angle")));
  };
  table["real"] = [](Call& call) {
    return PartOf(call.heap, call.Get(0), false);
  };
  table["view_as_complex"] = [](Call& call) {
    return FromPairs(call.heap, call.Self());
  };
  table["view_as_real"] = [](Call& call) {
    const ComplexValue z = ToComplex(call.heap, call.Get(0));
    return call.b.Stack({z.real, z.imaginary}, -1);
  };
}

}  // namespace rnnvm::compiler::torch
