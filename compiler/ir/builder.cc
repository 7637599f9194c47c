// Builder: errors, the signature and constants.

#include "compiler/ir/builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/builder_impl.h"
#include "compiler/ir/constants.h"

namespace rnnvm::ir {
namespace {

std::string Fill(std::string message, const std::vector<Expr>& values) {
  size_t at = 0;
  for (const Expr& value : values) {
    at = message.find("{}", at);
    if (at == std::string::npos) break;
    message.replace(at, 2, value.ToString());
  }
  return message;
}

}  // namespace

std::optional<std::vector<Expr>> SymbolicElements(Value value) {
  if (value.is_constant() && value.AsTensor().Count() > kMaxSymbolicElements) {
    return std::nullopt;
  }
  return value.AsExprs();
}

Builder::Builder(Graph& graph) : graph_(graph), impl_(new Impl) {
  impl_->open.push_back(&impl_->scopes[&graph.body]);
  impl_->scope().block = &graph.body;
}

Builder::~Builder() = default;

bool Builder::ok() const { return impl_->status.ok(); }
const absl::Status& Builder::status() const { return impl_->status; }
const std::string& Builder::source() const { return impl_->source; }

void Builder::SetSource(std::string source) {
  graph_.poll_interrupt();
  impl_->source = std::move(source);
}

Value Builder::Fail(const std::string& message) {
  impl_->status.Update(absl::InvalidArgumentError(
      source().empty() ? message : source() + ": " + message));
  return {};
}

Value Builder::Refuse(const std::string& message) {
  if (!ok()) return {};
  Fail(message);
  impl_->status = absl::UnimplementedError(status().message());
  return {};
}

void Builder::Warn(const std::string& message) {
  if (std::ranges::count(graph_.warnings, message) == 0) {
    graph_.warnings.push_back(message);
  }
}

bool Builder::Require(const Values& values) {
  if (std::ranges::count(values, Value()) > 0) {
    Fail("a required input is missing. Export the model again.");
  }
  return ok();
}

bool Builder::RequireFloats(const Values& values, const char* what) {
  for (const Value value : values) {
    if (value.is_float()) continue;
    Refuse(absl::StrCat(what, " needs floating-point tensors, but got ",
                        NameOf(value.dtype()), ". Cast the input first."));
  }
  return Require(values);
}

void Builder::Assume(const Expr& condition) {
  const Expr truth = NotEqual(condition, 0);
  if (!impl_->scope().facts.insert(truth.fingerprint()).second) return;
  const Atom* both = truth.AsAtom();
  if (both != nullptr && both->kind == Atom::Kind::kMin) {
    for (const Expr& operand : both->operands) Assume(operand);
  }
}

std::optional<bool> Builder::Decide(const Expr& condition) const {
  const Expr falsity = Not(condition);
  if (falsity.IsConstant()) return falsity == 0;
  for (const Impl::Scope* scope : impl_->open) {
    if (scope->facts.contains((1 - falsity).fingerprint())) return true;
    if (scope->facts.contains(falsity.fingerprint())) return false;
  }
  return std::nullopt;
}

void Builder::Check(const Expr& condition, const std::string& message,
                    const std::vector<Expr>& values) {
  const std::optional<bool> known = Decide(condition);
  if (!ok() || known == true) return;
  if (known == false) {
    Fail(Fill(message, values));
    return;
  }
  Node node = {.op = Op::kCheck, .scalars = {condition}, .message = message};
  node.scalars.insert(node.scalars.end(), values.begin(), values.end());
  // A check that rolling removes must not stand in for another's.
  if (graph_.expects_unrolled_loops && condition.KnownAtBind()) {
    node.source = source();
    impl_->scope().block->nodes.push_back(&(*graph_.NewNode() = node));
    return;
  }
  Emit(std::move(node), {});
  Assume(condition);
}

void Builder::CheckEqual(const Expr& actual, const Expr& expected,
                         const std::string& what) {
  if (actual == expected) return;
  Check(Equal(actual, expected),
        what + " is {}, but must be {}. Check the input shapes.",
        {actual, expected});
}

int Builder::Axis(int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) {
    return static_cast<int>(axis < 0 ? axis + rank : axis);
  }
  Fail(absl::StrCat("axis ", axis, " is out of range for a tensor of rank ",
                    rank, ". Check the ranks of the inputs."));
  return 0;
}

Expr Builder::Size(const std::string& name) {
  const auto [entry, is_new] = impl_->sizes.try_emplace(name);
  if (is_new) entry->second = graph_.NewSymbol(name, {0, kMaxSize}, true);
  return entry->second;
}

Value Builder::AddInput(const std::string& name, DType dtype,
                        const Shape& shape) {
  std::string problem = ShapeProblem(shape);
  for (const Expr& size : shape) {
    if (size.IsConstant() || (size.AsSymbol() && size.KnownAtBind())) continue;
    problem = "the size " + size.ToString() +
              " is neither a number nor a name. Give the shape with --input.";
  }
  if (!problem.empty()) Refuse("input '" + name + "': " + problem);
  if (!ok()) return {};

  graph_.inputs.push_back({name, graph_.NewValue(dtype, shape), dtype});
  return graph_.inputs.back().value;
}

void Builder::AddBoundInput(const std::string& name) {
  graph_.inputs.push_back({name});
}

void Builder::AddOutput(const std::string& name, Value value) {
  if (Require({value})) graph_.outputs.push_back({name, value, value.dtype()});
}

Value Builder::AddState(const std::string& name, Value initial,
                        const Shape& shape, bool guards_size) {
  if (!Require({initial})) return {};
  const bool is_suffix = initial.rank() <= shape.size() &&
                         std::equal(initial.shape().rbegin(),
                                    initial.shape().rend(), shape.rbegin());
  if (!initial.is_constant() ||
      !std::ranges::all_of(shape, &Expr::KnownAtBind) ||
      (Product(initial.shape()) != 1 && !is_suffix)) {
    return Refuse(absl::StrCat(
        "the state '", name, "' of shape ", ToString(shape),
        " must start from constant values of that shape, known from the "
        "inputs. Pass it in and out of the model instead."));
  }
  const Value current = graph_.NewValue(initial.dtype(), shape);
  graph_.states.push_back({name, current, current, initial, guards_size});
  return current;
}

void Builder::SetNextState(Value state, Value next) {
  const auto entry = std::ranges::find(graph_.states, state, &State::current);
  if (!Require({state, next}) || entry == graph_.states.end()) return;
  if (next.is_float() && state.dtype() == DType::kF64)
    next = Cast(next, DType::kF64);
  if (StorageType(next.dtype()) != StorageType(state.dtype()) ||
      next.rank() != state.rank()) {
    Refuse(absl::StrCat("the state '", entry->name, "' is ", TypeText(state),
                        ", but its next value is ", TypeText(next),
                        ". State must keep its type and shape."));
  }
  for (int axis = 0; axis < state.rank(); ++axis) {
    CheckEqual(next.dim(axis), state.dim(axis),
               absl::StrCat("size ", axis, " of the next value of the state '",
                            entry->name, "'"));
  }
  if (ok()) entry->next = Reshape(next, state.shape());
}

void Builder::Note(Literal literal) {
  if (graph_.changed_sizes.empty() || !ok()) return;
  literal.source = source();
  graph_.literals.push_back(std::move(literal));
}

Value Builder::Constant(DType dtype, const std::vector<int64_t>& shape,
                        std::span<const std::byte> bytes) {
  const Shape sizes(shape.begin(), shape.end());
  if (const std::string problem = ShapeProblem(sizes); !problem.empty()) {
    return Fail(problem);
  }
  const int64_t count = Product(sizes).constant_term();
  if (count * SizeOf(dtype) != bytes.size()) {
    Fail(absl::StrCat("a constant of shape ", ToString(sizes), " holds ",
                      bytes.size(), " bytes, but needs ", count * SizeOf(dtype),
                      ". Export the model again."));
  }
  if (!ok()) return {};
  std::vector<std::byte> held(bytes.begin(), bytes.end());
  const DType stored = StorageType(dtype);
  if (stored != dtype) {
    std::vector<std::byte> converted(count * SizeOf(stored));
    ConvertElements(DenseTensor(held.data(), dtype, shape), stored,
                    converted.data());
    held = std::move(converted);
  }
  return MakeConstant(graph_, dtype, stored, shape, std::move(held));
}

Value Builder::Floats(const std::vector<int64_t>& shape,
                      const std::vector<float>& values) {
  return Constant(DType::kF32, shape, std::as_bytes(std::span(values)));
}

Value Builder::Ints(const std::vector<int64_t>& shape,
                    const std::vector<int64_t>& values, DType dtype) {
  return Cast(Constant(DType::kI64, shape, std::as_bytes(std::span(values))),
              dtype);
}

Value Builder::Scalar(double value, DType dtype) {
  constexpr double kIntegerLimit = 0x1p63;
  if (!IsFloat(dtype) && dtype != DType::kBool && value >= -kIntegerLimit &&
      value < kIntegerLimit) {
    return Ints({}, {static_cast<int64_t>(value)}, dtype);
  }
  if (dtype == DType::kF64)
    return Constant(dtype, {}, std::as_bytes(std::span(&value, 1)));
  const Value scalar = Floats({}, {static_cast<float>(value)});
  if (!scalar || !IsFloat(dtype)) return Cast(scalar, dtype);
  scalar.data()->dtype = dtype;
  return scalar;
}

Value Builder::FromExpr(const Expr& value, DType dtype) {
  return FromExprs({}, {value}, dtype);
}

Value Builder::FromExprs(const std::vector<int64_t>& shape,
                         std::vector<Expr> values, DType dtype) {
  if (const auto known = AsConstants(values)) return Ints(shape, *known, dtype);
  const Shape sizes(shape.begin(), shape.end());
  CheckEqual(static_cast<int64_t>(values.size()), Product(sizes),
             "the number of elements");
  for (Expr& value : values) {
    if (dtype == DType::kBool) value = NotEqual(value, 0);
    if (value.depth() > kMaxExprDepth) {
      Refuse("an integer is computed in too many steps. Use a loop.");
    }
  }
  if (!ok()) return {};
  const bool holds_sizes =
      dtype == DType::kI64 || dtype == DType::kI32 || dtype == DType::kBool;
  const Value value = graph_.NewValue(holds_sizes ? dtype : DType::kI64, sizes);
  value.data()->elements = std::move(values);
  return Cast(value, dtype);
}

Value Builder::Full(const Shape& shape, double value, DType dtype) {
  return BroadcastTo(Scalar(value, dtype), shape);
}

std::vector<Expr> Builder::ToExprs(Value value) {
  if (!Require({value})) return {};
  const Expr count = Product(value.shape());
  constexpr int64_t kMostConstants = 1 << 20;
  if (!count.IsConstant() ||
      count.constant_term() >
          (value.is_constant() ? kMostConstants : kMaxSymbolicElements)) {
    Refuse(absl::StrCat("a tensor of shape ", ToString(value.shape()),
                        " is used as a short list of integers. Fix its length "
                        "with --input."));
    return {};
  }
  if (const auto known = value.AsExprs()) return *known;
  const Value flat = Reshape(Cast(value, DType::kI64), {count});
  if (const auto known = flat.AsExprs()) return *known;
  Bounds bounds;
  if (value.dtype() == DType::kBool) bounds = {0, 1};
  if (value.dtype() == DType::kI32) bounds = {-kMaxSize - 1, kMaxSize};
  std::vector<Expr> exprs;
  for (int64_t k = 0; k < count.constant_term() && ok(); ++k) {
    Node* read = graph_.NewNode();
    *read = {.op = Op::kReadScalar,
             .inputs = {Select(flat, 0, k)},
             .defines = {graph_.NewSymbol("n", bounds)},
             .source = source()};
    exprs.push_back(Adopt(read)->defines[0]);
  }
  return exprs;
}

Expr Builder::ToExpr(Value value) {
  CheckEqual(Product(value.shape()), 1, "the number of elements of a scalar");
  const std::vector<Expr> exprs = ToExprs(Reshape(value, {}));
  return exprs.empty() ? 0 : exprs[0];
}

}  // namespace rnnvm::ir
