// Functions of Keras tensors: keras.ops, and their namesakes in TensorFlow.
// Each parameter is listed by the names that it has in both.

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/keras/call.h"

namespace rnnvm::compiler::keras {
namespace {

bool HasFraction(const Json& json) {
  return json.is_array() ? std::ranges::any_of(json, HasFraction)
                         : json.is_number_float() || json.is_string();
}

// A tensor, or the constant of a Python number or list.
Value Operand(Call& c, const Json& json) {
  if (json.is_array() && !c.TensorsIn(json).empty()) {
    Values items;
    for (const Json& item : json) items.push_back(Operand(c, item));
    return c.b.Stack(Promoted(c.b, items), 0);
  }
  if (json.is_binary()) return c.TensorIn(json).value;
  if (json.is_boolean()) return c.b.Scalar(json == true, DType::kBool);
  if (json.is_number_integer()) return c.b.Ints({}, {json.get<int64_t>()});
  const Value floats = FloatsOf(c.b, json, "operand");
  return HasFraction(json) ? floats : c.b.Cast(floats, DType::kI64);
}

Value First(Call& c) { return Operand(c, c.Argument(0, {"x", "x1"})); }

// A list of sizes, of which some may be tensors.
Shape SizesArgument(Call& c, std::initializer_list<const char*> names) {
  return c.b.ToExprs(Operand(c, c.Argument(1, names)));
}

int IntArgument(Call& c, size_t position, const char* name, int fallback) {
  const Json& json = c.Argument(position, {name});
  return json.is_null() ? fallback : static_cast<int>(IntOf(c.b, json, name));
}

// All axes, if the argument is None.
std::vector<int> AxesArgument(Call& c, int rank,
                              std::initializer_list<const char*> names = {
                                  "axis"}) {
  const Json& json = c.Argument(1, names);
  if (json.is_null()) return AxesBetween(0, rank);
  return NormalizeAxes(c.b, IntsOf(c.b, json, "axis"), rank);
}

// Keras 3 sums and compares 8-bit integers in a type in which they do not wrap.
Value Widened(Call& c, Value x) {
  const bool is_narrow = x.dtype() == DType::kI8 || x.dtype() == DType::kU8;
  return is_narrow && c.Since(3) ? c.b.Cast(x, DType::kI32) : x;
}

Value Unary(Call& c, Function function) {
  const Value x = First(c);
  return c.b.Map(function,
                 {InfoOf(function).on_integers ? x : AsFloat(c.b, x)});
}

Value Binary(Call& c, Function function, bool swaps) {
  Values operands = {First(c), Operand(c, c.Argument(1, {"x2", "y"}))};
  if (InfoOf(function).gives_bool)
    operands = {Widened(c, operands[0]), Widened(c, operands[1])};
  operands = Promoted(c.b, operands);
  if (swaps) std::swap(operands[0], operands[1]);
  if (function == Function::kDiv)
    operands = {AsFloat(c.b, operands[0]), AsFloat(c.b, operands[1])};
  return c.b.Map(function, operands);
}

Value Reduction(Call& c, reduce::Kind kind) {
  Value x = First(c);
  if (kind == reduce::kSum)
    x = x.dtype() == DType::kBool ? c.b.Cast(x, DType::kI32) : Widened(c, x);
  if (kind == reduce::kMean && !x.is_float()) {
    if (!c.Since(3))
      return c.b.Refuse(
          "a mean of integers is not supported. Cast them first.");
    x = AsFloat(c.b, x);
  }
  if (c.layer.type == "ops.any" || c.layer.type == "ops.all")
    x = c.b.Cast(x, DType::kBool);
  return c.b.Reduce(kind, x, AxesArgument(c, x.rank()),
                    c.Argument(2, {"keepdims"}) == true);
}

Value SoftmaxOperation(Call& c, bool logarithm) {
  Builder& b = c.b;
  const Value x = First(c);
  const int axis = IntArgument(c, 1, "axis", -1);
  // Keras 3 records the axis as a setting, and None there means all of them.
  if (!c.layer.config.value("axis", Json(axis)).is_null())
    return b.Softmax(x, axis, logarithm);
  return b.Reshape(b.Softmax(AsVector(b, x), 0, logarithm), x.shape());
}

Value GetItem(Call& c) {
  Builder& b = c.b;
  Value x = First(c);
  const Json& key = c.Argument(1, {"key", "slice_spec"});
  c.config.Ignore({"var"});
  const Json items = key.is_array() ? key : Json::array({key});
  auto left = std::ranges::count_if(
      items, [](const Json& item) { return !item.is_null() && item != "..."; });
  int axis = 0;
  for (const Json& item : items) {
    if (item == "...") {
      axis = x.rank() - static_cast<int>(left);
    } else if (item.is_null()) {
      x = b.Unsqueeze(x, axis++);
    } else if (item.is_object()) {
      const Json& by = Member(item, "step");
      const int64_t step = by.is_null() ? 1 : IntOf(b, by, "step");
      const auto bound = [&](const char* name, bool is_high) -> Expr {
        if (!Member(item, name).is_null())
          return b.ToExpr(Operand(c, item.at(name)));
        return is_high ? kOpenEnd : step > 0 ? 0 : -kOpenEnd - 1;
      };
      x = b.Slice(x, axis++, bound("start", step < 0), bound("stop", step > 0),
                  step);
      --left;
    } else {
      const Value index = Operand(c, item);
      if (index.rank() > 0)
        return b.Refuse(
            "an index must be a number or a slice. Use an Embedding for a "
            "table.");
      x = b.Select(x, axis, b.ToExpr(index));
      --left;
    }
  }
  return x;
}

Value Join(Call& c, bool stacks) {
  Values parts;
  for (const Json& item : c.Argument(0, {"xs", "x"}))
    parts.push_back(Operand(c, item));
  if (parts.empty()) return c.Input();
  parts = Promoted(c.b, parts);
  const int axis = IntArgument(c, 1, "axis", 0);
  return stacks ? c.b.Stack(parts, axis) : c.b.Concat(parts, axis);
}

Tensors SplitOperation(Call& c) {
  Builder& b = c.b;
  const Value x = First(c);
  const Json& how =
      c.Argument(1, {"indices_or_sections", "num_or_size_splits"});
  const int axis = b.Axis(IntArgument(c, 2, "axis", 0), x.rank());
  const std::vector<int64_t> numbers = IntsOf(b, how, "sections");
  Shape sizes(numbers.begin(), numbers.end());
  if (!how.is_array()) {
    if (numbers[0] < 1 || numbers[0] > kMaxListLength)
      return b.Refuse("the number of parts is out of range");
    sizes.assign(numbers[0], FloorDiv(x.dim(axis), numbers[0]));
  } else if (c.Since(3)) {
    // Keras has the positions of the cuts, and TensorFlow the sizes.
    sizes.push_back(x.dim(axis));
    for (size_t k = numbers.size(); k > 0; --k)
      sizes[k] = sizes[k] - sizes[k - 1];
  }
  Tensors parts;
  for (const Value part : Split(b, x, axis, sizes)) parts.push_back({part});
  return parts.empty() ? c.Input() : parts;
}

Value SqueezeOperation(Call& c) {
  Value x = First(c);
  const bool is_named = !c.Argument(1, {"axis"}).is_null();
  std::vector<int> axes = AxesArgument(c, x.rank());
  std::ranges::sort(axes, std::greater());
  for (const int axis : axes) {
    if (!is_named && !x.dim(axis).IsConstant())
      return c.b.Refuse(
          "the result's rank depends on a dynamic size. Give the axis.");
    if (is_named || x.dim(axis) == 1) x = c.b.Squeeze(x, axis);
  }
  return x;
}

Value TransposeOperation(Call& c) {
  const Value x = First(c);
  c.config.RequireOff({"conjugate"});
  std::vector<int> order = AxesArgument(c, x.rank(), {"axes", "perm"});
  if (c.Argument(1, {"axes", "perm"}).is_null()) std::ranges::reverse(order);
  return c.b.Transpose(x, order);
}

Value MatrixProduct(Call& c) {
  c.config.RequireOff({"adjoint_a", "adjoint_b", "a_is_sparse", "b_is_sparse",
                       "grad_a", "grad_b"});
  Values x = Promoted(c.b, {First(c), Operand(c, c.Argument(1, {"x2", "b"}))});
  // A product of uint8 keeps its type.
  if (x[0].dtype() == DType::kI8) x = {Widened(c, x[0]), Widened(c, x[1])};
  const auto turned = [&](Value matrix, const char* flag) {
    return c.config.Flag(flag) ? c.b.MoveAxis(matrix, -1, -2) : matrix;
  };
  return c.b.MatMul(turned(x[0], "transpose_a"), turned(x[1], "transpose_b"));
}

// The argument's type, or else that of `x`.
DType TypeArgument(Call& c, Value x) {
  const Json& name = c.Argument(1, {"dtype"});
  // A layer's own dtype is in its configuration, but is not an argument.
  const bool is_given = name.is_string() && (c.Since(3) || c.IsNamed("dtype"));
  return is_given ? ReadDType(c.b, name).value_or(x.dtype()) : x.dtype();
}

void AddArithmetic(LayerTable& table) {
  using enum Function;
  for (const auto& [name, function] :
       std::map<std::string, Function>{{"abs", kAbs},
                                       {"cos", kCos},
                                       {"exp", kExp},
                                       {"log", kLog},
                                       {"log1p", kLog1p},
                                       {"logical_not", kNot},
                                       {"negative", kNeg},
                                       {"sign", kSign},
                                       {"sin", kSin},
                                       {"sqrt", kSqrt}})
    table["ops." + name] = {With(Unary, function)};
  for (const auto& [name, function] :
       std::map<std::string, Function>{{"add", kAdd},
                                       {"divide", kDiv},
                                       {"equal", kEqual},
                                       {"greater", kLess},
                                       {"greater_equal", kLessEqual},
                                       {"less", kLess},
                                       {"less_equal", kLessEqual},
                                       {"logical_and", kAnd},
                                       {"logical_or", kOr},
                                       {"maximum", kMax},
                                       {"minimum", kMin},
                                       {"multiply", kMul},
                                       {"not_equal", kNotEqual},
                                       {"power", kPow},
                                       {"subtract", kSub}})
    table["ops." + name] = {
        With(Binary, function, name.starts_with("greater"))};
  for (const auto& [name, kind] :
       std::map<std::string, reduce::Kind>{{"all", reduce::kMin},
                                           {"any", reduce::kMax},
                                           {"max", reduce::kMax},
                                           {"mean", reduce::kMean},
                                           {"min", reduce::kMin},
                                           {"sum", reduce::kSum}})
    table["ops." + name] = {With(Reduction, kind)};
  for (const std::string name :
       {"relu", "selu", "sigmoid", "silu", "softplus", "softsign", "tanh"})
    table["ops." + name] = {
        [name](Call& c) { return Activate(c, name, AsFloat(c.b, First(c))); }};
  table["ops.softmax"] = {With(SoftmaxOperation, false)};
  table["ops.log_softmax"] = {With(SoftmaxOperation, true)};
  table["ops.elu"] = {
      [](Call& c) { return Elu(c.b, First(c), c.config.Real("alpha", 1)); }};
  table["ops.gelu"] = {[](Call& c) {
    return Gelu(c.b, First(c), c.config.Flag("approximate"));
  }};
  table["ops.leaky_relu"] = {[](Call& c) {
    const double slope =
        c.config.Real("negative_slope", c.config.Real("alpha", 0.2));
    return c.b.Map(Function::kLeakyRelu, {First(c), c.b.Scalar(slope)});
  }};
  table["ops.square"] = {[](Call& c) { return Square(c.b, First(c)); }};
  table["ops.matmul"] = {MatrixProduct};
  table["ops.clip"] = {[](Call& c) {
    const Values x = Promoted(
        c.b, {First(c), Operand(c, c.Argument(1, {"x_min", "clip_value_min"})),
              Operand(c, c.Argument(2, {"x_max", "clip_value_max"}))});
    return Clamp(c.b, x[0], x[1], x[2]);
  }};
  table["ops.where"] = {[](Call& c) {
    const Values x = Promoted(c.b, {Operand(c, c.Argument(1, {"x1", "x"})),
                                    Operand(c, c.Argument(2, {"x2", "y"}))});
    return c.b.Where(c.b.Cast(First(c), DType::kBool), x[0], x[1]);
  }};
}

}  // namespace

Values Promoted(Builder& b, Values operands) {
  // A float beats an integer, which beats a bool. Within a kind, a constant
  // takes the type of a tensor.
  const auto strength = [](Value x) {
    const int kind = x.is_float() ? 2 : x.dtype() != DType::kBool;
    return std::tuple(kind, !x.is_constant(), SizeOf(x.dtype()));
  };
  const DType dtype = std::ranges::max(operands, {}, strength).dtype();
  for (Value& x : operands) x = b.Cast(x, dtype);
  return operands;
}

void AddOperations(LayerTable& table) {
  AddArithmetic(table);
  table["ops.get_item"] = {GetItem};
  table["ops.concatenate"] = {With(Join, false)};
  table["ops.stack"] = {With(Join, true)};
  table["ops.split"] = {SplitOperation};
  table["ops.squeeze"] = {SqueezeOperation};
  table["ops.transpose"] = {TransposeOperation};
  table["ops.expand_dims"] = {[](Call& c) {
    return InsertAxes(c.b, First(c),
                      IntsOf(c.b, c.Argument(1, {"axis"}), "axis"));
  }};
  table["ops.flip"] = {[](Call& c) {
    Value x = First(c);
    for (const int axis : AxesArgument(c, x.rank())) x = c.b.Flip(x, axis);
    return x;
  }};
  table["ops.reshape"] = {[](Call& c) {
    return c.b.Reshape(First(c), SizesArgument(c, {"newshape", "shape"}));
  }};
  table["ops.broadcast_to"] = {[](Call& c) {
    const Value x = First(c);
    const Json& sizes = c.Argument(1, {"shape"});
    if (!sizes.is_array() || sizes.size() != x.rank())
      return c.b.BroadcastTo(x, SizesArgument(c, {"shape"}));
    // Keras writes None for a dynamic size when it widens a mask.
    Shape shape = x.shape();
    for (size_t k = 0; k < shape.size(); ++k) {
      if (!sizes[k].is_null()) shape[k] = c.b.ToExpr(Operand(c, sizes[k]));
    }
    return c.b.BroadcastTo(x, shape);
  }};
  table["ops.shape"] = {[](Call& c) {
    const DType dtype =
        c.config.Get("out_type") == "int64" ? DType::kI64 : DType::kI32;
    return c.b.FromExprs({First(c).rank()}, First(c).shape(), dtype);
  }};
  table["ops.cast"] = table["ops.convert_to_tensor"] = {[](Call& c) {
    c.config.RequireOff({"sparse", "ragged"});
    return c.b.Cast(First(c), TypeArgument(c, First(c)));
  }};
  for (const int fill : {0, 1}) {
    table[fill == 0 ? "ops.zeros_like" : "ops.ones_like"] = {[fill](Call& c) {
      return c.b.Full(First(c).shape(), fill, TypeArgument(c, First(c)));
    }};
  }
}

}  // namespace rnnvm::compiler::keras
