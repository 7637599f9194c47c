#include "compiler/codegen/writer.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/constants.h"
#include "schema/format.h"

namespace rnnvm::codegen {

int Writer::NewRegister(Storage storage, DType dtype) {
  registers_.push_back({storage, dtype});
  return static_cast<int>(registers_.size()) - 1;
}

int Writer::Weight(const Tensor& elements, DType dtype) {
  std::vector<std::byte> bytes(elements.Count() * SizeOf(dtype));
  ir::ConvertElements(elements, dtype, bytes.data());
  const uint64_t checksum = schema::Checksum(bytes);
  for (auto [it, end] = weights_.equal_range(checksum); it != end; ++it) {
    const Register& known = registers_[it->second];
    if (known.dtype == dtype && known.data == bytes) return it->second;
  }
  const int reg = NewRegister(Storage::kWeight, dtype);
  registers_[reg].data = std::move(bytes);
  weights_.emplace(checksum, reg);
  return reg;
}

const Scalar* Writer::Find(const ir::Fingerprint& key) const {
  for (size_t depth = scopes_.size(); depth-- > 0;) {
    const auto found = scopes_[depth].find(key);
    if (found != scopes_[depth].end()) return &found->second;
  }
  return nullptr;
}

void Writer::Define(const Expr& symbol, Scalar scalar) {
  scopes_.back()[symbol.AsAtom()->fingerprint] = scalar;
}

bool Writer::CanCompute(const Expr& x) const {
  return x.KnownAtBind() || !x.UsesAny([&](int id) {
    return Find(Expr::Symbol(id, "", {}, false).AsAtom()->fingerprint) ==
           nullptr;
  });
}

bool Writer::CanCompute(const Shape& shape) const {
  return std::ranges::all_of(
      shape, [&](const Expr& size) { return CanCompute(size); });
}

Scalar Writer::Apply(Opcode opcode, Scalar a, Scalar b) {
  ir::Fingerprint key;
  key.Mix(static_cast<uint64_t>(opcode) << 32);
  for (const Scalar operand : {a, b}) {
    key.Mix(static_cast<uint64_t>(operand.number) << 8 | operand.bank);
  }
  if (const Scalar* known = Find(key)) return *known;
  const Scalar out = NewScalar();
  Emit({.opcode = opcode, .scalars = {out, a, b}});
  return scopes_.back()[key] = out;
}

Scalar Writer::ComputeAtom(const ir::Atom& atom) {
  using Kind = ir::Atom::Kind;
  if (const Scalar* known = Find(atom.fingerprint)) return *known;
  std::vector<Scalar> x;
  for (const Expr& operand : atom.operands) x.push_back(Compute(operand));
  const auto result = [&]() -> Scalar {
    switch (atom.kind) {
      case Kind::kFloorDiv:
        return Apply(Opcode::kFloorDiv, x[0], x[1]);
      case Kind::kMin:
        return Apply(Opcode::kMin, x[0], x[1]);
      case Kind::kMax:
        return Apply(Opcode::kMax, x[0], x[1]);
      case Kind::kIsZero:
        return Apply(Opcode::kEqual, x[0], Compute(0));
      case Kind::kIsNegative:
        return Apply(Opcode::kLess, x[0], Compute(0));
      case Kind::kSelect: {
        const Scalar chosen = Apply(Opcode::kMul, x[0], x[1]);
        const Scalar otherwise = Apply(Opcode::kEqual, x[0], Compute(0));
        return Apply(Opcode::kAdd, chosen,
                     Apply(Opcode::kMul, otherwise, x[2]));
      }
      case Kind::kGroup:
        return x[0];
      default:
        has_unknown_symbol_ = true;
        return Compute(0);
    }
  }();
  return scopes_.back()[atom.fingerprint] = result;
}

Scalar Writer::Compute(const Expr& x) {
  if (x.IsConstant()) {
    const auto number = static_cast<int>(constants_.size());
    return {Scalar::kConstant,
            constants_.try_emplace(x.constant_term(), number).first->second};
  }
  // Terms that are known at bind time are summed first, so less is left to
  // compute in a loop.
  std::vector<ir::Term> terms = x.terms();
  const auto is_early = [](const auto& atom) { return atom->known_at_bind; };
  std::ranges::stable_partition(terms, [&](const ir::Term& term) {
    return std::ranges::all_of(term.factors, is_early);
  });
  const auto combine = [&](Opcode opcode, Scalar so_far, Scalar next) {
    return so_far.bank == Scalar::kNone ? next : Apply(opcode, so_far, next);
  };
  Scalar sum = x.constant_term() == 0 ? Scalar() : Compute(x.constant_term());
  for (ir::Term& term : terms) {
    std::ranges::stable_partition(term.factors, is_early);
    Scalar product =
        term.coefficient == 1 ? Scalar() : Compute(term.coefficient);
    for (const auto& atom : term.factors) {
      product = combine(Opcode::kMul, product, ComputeAtom(*atom));
    }
    sum = combine(Opcode::kAdd, sum, product);
  }
  return sum;
}

int Writer::String(const std::string& text) {
  if (text.empty()) return -1;
  return strings_
      .try_emplace(text.substr(0, schema::kMaxTextBytes),
                   static_cast<int>(strings_.size()))
      .first->second;
}

int Writer::ViewNumber(const StridedView& place) {
  if (place.reg < 0) return -1;
  View view = {place.reg, Compute(place.offset)};
  if (place.index) view.index = Compute(*place.index);
  for (size_t axis = 0; axis < place.sizes.size(); ++axis) {
    view.sizes.push_back(Compute(place.sizes[axis]));
    view.strides.push_back(
        Compute(place.sizes[axis] == 1 ? 0 : place.strides[axis]));
  }
  const auto number = static_cast<int>(views_.size());
  return views_.try_emplace(std::move(view), number).first->second;
}

void Writer::Emit(Instruction instruction) {
  const Opcode opcode = instruction.opcode;
  Encoded encoded = {.source = source_,
                     .message = String(instruction.message),
                     .layer = String(instruction.layer)};
  for (const StridedView& place : std::exchange(instruction.tensors, {})) {
    encoded.views.push_back(ViewNumber(place));
  }
  encoded.instruction = std::move(instruction);
  instructions_.push_back(std::move(encoded));
  if (opcode == Opcode::kElse || opcode == Opcode::kEnd) PopScope();
  if (opcode == Opcode::kIf || opcode == Opcode::kElse ||
      opcode == Opcode::kLoop || opcode == Opcode::kRecurrence) {
    PushScope();
  }
}

Writer::Port Writer::MakePort(const std::string& name, const StridedView& place,
                              int time_axis) {
  Port port = {.name = name.substr(0, schema::kMaxTextBytes),
               .reg = place.reg,
               .time_axis = time_axis};
  for (const Expr& size : place.sizes) {
    port.sizes.push_back(Compute(size));
    port.size_names.push_back(
        String(size.KnownAtBind() ? size.ToString() : "?"));
  }
  return port;
}

void Writer::AddInput(const ir::Port& port, const StridedView& place) {
  for (const Expr& size : place.sizes) {
    if (size.IsConstant() || Find(size.AsAtom()->fingerprint) != nullptr)
      continue;
    Define(size, {Scalar::kSize, static_cast<int>(size_names_.size())});
    size_names_.push_back(size.ToString().substr(0, schema::kMaxTextBytes));
  }
  inputs_.push_back(MakePort(port.name, place, port.time_axis));
}

void Writer::AddOutput(const ir::Port& port, const StridedView& place) {
  outputs_.push_back(MakePort(port.name, place, port.time_axis));
}

void Writer::AddState(const ir::State& state, const StridedView& current,
                      const Order& order, int next, int initial, bool slides) {
  const auto batch = std::ranges::find(order, state.BatchAxis());
  states_.push_back(
      {MakePort(state.name, current.Permuted(order)), next, initial,
       batch == order.end() ? -1 : static_cast<int>(batch - order.begin()),
       state.guards_size, state.ties_rows, slides, state.settled});
}

}  // namespace rnnvm::codegen
