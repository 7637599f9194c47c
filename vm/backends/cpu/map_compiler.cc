#include "vm/backends/cpu/map_compiler.h"

#include <utility>

namespace rnnvm::vm::cpu {

size_t MapCompiler::MostActions(const MapGroup::Member& member) {
  return 4 * member.OpCount() + 2;
}

MapCompiler::Action MapCompiler::SpillPlace(int index, int lanes) {
  return {.offset = index * kernels::cpu::kAccumulatorVectors * lanes,
          .slot = kernels::cpu::kSpillsSlot};
}

void MapCompiler::Emit(int kind, const Action& operand) {
  last_ = next_++;
  *last_ = operand;
  last_->kind = static_cast<uint8_t>(kind);
}

void MapCompiler::Emit(Action::Kind kind, const Action& first,
                       const Action& second) {
  Emit(kind + (first.splats ? 1 : 0) + (second.splats ? 2 : 0), first);
  *next_++ = second;
}

void MapCompiler::EmitWith(Action::Kind kind, const Action& operand) {
  const auto follows = [&](Action::Kind before) {
    return last_ != nullptr && last_->kind == before + (last_->splats ? 1 : 0);
  };
  held_ = nullptr;
  const bool multiplies_and_adds =
      kind == Action::kAdd && follows(Action::kMul);
  if (!multiplies_and_adds && !(kind == Action::kMul && follows(Action::kLoad)))
    return Emit(kind + (operand.splats ? 1 : 0), operand);
  const Action first = *--next_;
  Emit(multiplies_and_adds ? Action::kMulThenAdd : Action::kLoadProduct, first,
       operand);
}

bool MapCompiler::IsHeld(int64_t term) const {
  const Action& place = terms_[term].place;
  return held_ != nullptr && IsInMemory(term) && held_->slot == place.slot &&
         held_->offset == place.offset;
}

const MapCompiler::Action& MapCompiler::PlaceOf(int64_t term) {
  if (!IsInMemory(term)) {
    ++terms_[term].uses;  // A term with several uses is spilled.
    Compute(term);
  }
  return terms_[term].place;
}

void MapCompiler::Compute(int64_t index) {
  Term& term = terms_[index];
  if (term.is_in_memory) {
    if (!IsHeld(index)) EmitWith(Action::kLoad, term.place);
    held_ = &term.place;
    return;
  }
  ComputeOp(term.op);
  held_ = nullptr;
  if (term.uses < 2) return;
  term.is_in_memory = true;
  term.place =
      SpillPlace(first_spill_ + static_cast<int>(index) - inputs_, lanes_);
  Emit(Action::kSpill, term.place);
  held_ = &term.place;
}

void MapCompiler::ComputeBinary(int64_t a, int64_t b, Action::Kind kind,
                                Action::Kind reversed) {
  // One of them must wait in memory: best one that goes there anyway.
  if (!IsInMemory(b) && terms_[a].uses > 1) PlaceOf(a);
  if (IsInMemory(a) && (!IsInMemory(b) || IsHeld(b))) {
    std::swap(a, b);
    kind = reversed;
  }
  const Action& operand = PlaceOf(b);
  Compute(a);
  EmitWith(kind, operand);
}

bool MapCompiler::AddsProduct(int64_t sum, int64_t product) {
  const Term& term = terms_[product];
  const auto [a, b, unused] = term.op.slots;
  if (term.is_in_memory || term.uses > 1 ||
      term.op.function != Function::kMul || !IsInMemory(a) || !IsInMemory(b) ||
      (IsInMemory(sum) && !IsHeld(sum) && (IsHeld(a) || IsHeld(b))))
    return false;
  const bool loads =
      IsInMemory(sum) && !IsHeld(sum) && !terms_[sum].place.splats;
  if (!loads) Compute(sum);
  Emit(loads ? Action::kLoadSum : Action::kAddProduct, terms_[a].place,
       terms_[b].place);
  if (loads) *next_++ = terms_[sum].place;
  return true;
}

void MapCompiler::ComputeOp(const MapOp& op) {
  const int64_t a = op.slots[0];
  const int64_t b = op.slots[1];
  const auto unary = [&](Action::Kind kind) {
    Compute(a);
    Emit(kind);
  };
  switch (op.function) {
    case Function::kRelu:
      return unary(Action::kRelu);
    case Function::kAbs:
      return unary(Action::kAbs);
    case Function::kSqrt:
      return unary(Action::kSqrt);
    case Function::kExp:
      return unary(Action::kExp);
    case Function::kSigmoid:
      return unary(Action::kSigmoid);
    case Function::kTanh:
      return unary(Action::kTanh);
    case Function::kAdd:
      if (AddsProduct(a, b) || AddsProduct(b, a)) return;
      return ComputeBinary(a, b, Action::kAdd, Action::kAdd);
    case Function::kSub:
      return ComputeBinary(a, b, Action::kSub, Action::kSubFrom);
    case Function::kMul:
      if (a == b) return unary(Action::kSquare);
      return ComputeBinary(a, b, Action::kMul, Action::kMul);
    case Function::kDiv:
      return ComputeBinary(a, b, Action::kDiv, Action::kDivInto);
    case Function::kMax:
      return ComputeBinary(a, b, Action::kMax, Action::kMax);
    case Function::kMin:
      return ComputeBinary(a, b, Action::kMin, Action::kMin);
    case Function::kLess:
      return ComputeBinary(a, b, Action::kLess, Action::kGreater);
    case Function::kNotEqual:
      return ComputeBinary(a, b, Action::kNotEqual, Action::kNotEqual);
    case Function::kSelect: {
      const Action& chosen = PlaceOf(b);
      const Action& otherwise = PlaceOf(op.slots[2]);
      Compute(a);
      return Emit(Action::kSelect, chosen, otherwise);
    }
    case Function::kLeakyRelu: {
      const Action& slope = PlaceOf(b);
      Compute(a);
      return EmitWith(Action::kLeakyRelu, slope);
    }
    default:
      break;
  }
  std::array<Action, 2> operands = {};
  for (int k = 0; k < InfoOf(op.function).operands; ++k)
    operands[k] = PlaceOf(op.slots[k]);
  operands[0].function = op.function;
  Emit(Action::kApply, operands[0]);
  *next_++ = operands[1];
}

void MapCompiler::ReadCode(const MapGroup::Member& member) {
  const MapCode code(member);
  for (size_t i = 0; i < member.OpCount(); ++i) {
    Term& term = terms_[inputs_ + i] = {code[i]};
    auto& [function, slots] = term.op;
    if (function == Function::kConstant) {
      constants_[constant_count_] = code.ValueOf<float>(term.op);
      term.is_in_memory = true;
      term.place = {.offset = constant_count_++, .splats = true};
      continue;
    }
    const Term& second = terms_[slots[1]];
    if (function == Function::kPow && second.is_in_memory &&
        second.place.slot == kernels::cpu::kConstantsSlot &&
        constants_[second.place.offset] == 2) {
      term.op = {Function::kMul, {slots[0], slots[0]}};
    }
    const bool squares = function == Function::kMul && slots[0] == slots[1];
    for (int k = 0; k < (squares ? 1 : InfoOf(function).operands); ++k)
      ++terms_[slots[k]].uses;
  }
}

void MapCompiler::Finish() {
  if (last_->kind == Action::kStore) last_->kind = Action::kStoreAndEnd;
}

void MapCompiler::Add(const MapGroup::Member& member) {
  inputs_ = member.operand_count - 1;
  for (int k = 0; k < inputs_; ++k)
    terms_[k] = {.is_in_memory = true,
                 .place = tensors_[member.operands[k + 1]]};
  ReadCode(member);
  Compute(static_cast<int64_t>(inputs_ + member.OpCount()) - 1);
  held_ = &tensors_[member.operands[map::kOut]];
  Emit(held_->slot == kernels::cpu::kSpillsSlot ? Action::kSpill
                                                : Action::kStore,
       *held_);
}

}  // namespace rnnvm::vm::cpu
