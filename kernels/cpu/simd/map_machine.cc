// Runs a MapProgram. Values stay in registers from one action to the next, and
// each dispatch serves a whole accumulator.

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/map_machine.cc"
#include <hwy/foreach_target.h>
#include <iterator>

#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

struct Line {
  const Routines* routines;
  const MapAction* actions;
  float* const* addresses;
  int64_t lanes;  // That each vector uses.
};

HWY_INLINE Rows<float> OperandOf(int width, const MapAction& action,
                                 float* const* addresses, int64_t position) {
  return {addresses[action.slot] + action.offset + position * action.advance,
          action.slot == kSpillsSlot ? width * kLanes : action.advance};
}

template <bool kSplats>
HWY_INLINE Vector Fetch(const float* from, int64_t lanes) {
  return kSplats ? Splat(*from) : Read(from, lanes);
}

// Keeps the compiler from fusing it with a sum.
HWY_INLINE Vector RoundedProduct(Vector a, Vector b) {
  return InRegister(hn::Mul(a, b));
}

HWY_NOINLINE void ApplyInMemory(const Line& line, const MapAction* action,
                                int64_t position, const MapTile& tile,
                                float* out) {
  MapOperands operands;
  for (int k = 0; k < InfoOf(action->function).operands; ++k) {
    const Rows<float> operand =
        OperandOf(tile.width, action[k], line.addresses, position);
    operands[k] = {{operand.data, operand.stride}, action[k].splats};
  }
  line.routines->map_routines[static_cast<int>(action->function)](operands,
                                                                  tile, out);
}

// Vector i of an accumulator that has kWidth vectors of each of its rows.
template <int kWidth, bool kSplats>
HWY_INLINE float* VectorAt(Rows<float> operand, int i) {
  return operand[i / kWidth] + (kSplats ? 0 : i % kWidth * kLanes);
}

// The code of each kind of action, in their order. `x` is a vector of the
// accumulator, and `a` and `b` are those of the operands.
#define RNNVM_ACTIONS(UNARY, BINARY, TERNARY)               \
  UNARY(Square, hn::Mul(x, x))                              \
  UNARY(Relu, Relu(x))                                      \
  UNARY(Abs, hn::Abs(x))                                    \
  UNARY(Sqrt, SquareRoot(x))                                \
  UNARY(Exp, Exp(x))                                        \
  UNARY(Sigmoid, Sigmoid(x))                                \
  UNARY(Tanh, Tanh(x))                                      \
  BINARY(Load, a)                                           \
  BINARY(Add, hn::Add(x, a))                                \
  BINARY(Sub, hn::Sub(x, a))                                \
  BINARY(SubFrom, hn::Sub(a, x))                            \
  BINARY(Mul, hn::Mul(x, a))                                \
  BINARY(Div, Divide(x, a))                                 \
  BINARY(DivInto, Divide(a, x))                             \
  BINARY(Max, Larger(x, a))                                 \
  BINARY(Min, Smaller(x, a))                                \
  BINARY(Less, Truth(hn::Lt(x, a)))                         \
  BINARY(Greater, Truth(hn::Lt(a, x)))                      \
  BINARY(NotEqual, Truth(hn::Not(hn::Eq(x, a))))            \
  BINARY(LeakyRelu, LeakyRelu(x, a))                        \
  TERNARY(MulThenAdd, hn::Add(RoundedProduct(x, a), b))     \
  TERNARY(AddProduct, hn::Add(x, RoundedProduct(a, b)))     \
  TERNARY(LoadProduct, hn::Mul(a, b))                       \
  TERNARY(Select, hn::IfThenElse(hn::Eq(x, Zeros()), b, a)) \
  TERNARY(LoadSum, hn::Add(RNNVM_OPERAND(third, false), RoundedProduct(a, b)))

// With GNU's computed goto each action ends in a jump of its own, which a
// processor predicts sooner than the one jump of a switch.
#if RNNVM_GNU
#define RNNVM_TARGET(name, form, label) &&label,
#define RNNVM_DISPATCH goto* kLabels[action->kind]
#else
#define RNNVM_TARGET(name, form, label) \
  case MapAction::k##name + (form):     \
    goto label;
#define RNNVM_DISPATCH goto Dispatch
#endif

#define RNNVM_LABEL(name, formula) RNNVM_TARGET(name, 0, name)
#define RNNVM_TWO_LABELS(name, formula) \
  RNNVM_TARGET(name, 0, name##0) RNNVM_TARGET(name, 1, name##1)
#define RNNVM_FOUR_LABELS(name, formula) \
  RNNVM_TWO_LABELS(name, formula)        \
  RNNVM_TARGET(name, 2, name##2) RNNVM_TARGET(name, 3, name##3)
#define RNNVM_ALL_LABELS     \
  RNNVM_LABEL(End, )         \
  RNNVM_LABEL(StoreAndEnd, ) \
  RNNVM_LABEL(Store, )       \
  RNNVM_LABEL(Spill, )       \
  RNNVM_LABEL(Apply, )       \
  RNNVM_ACTIONS(RNNVM_LABEL, RNNVM_TWO_LABELS, RNNVM_FOUR_LABELS)
#define RNNVM_ACTION(label, operands, statement)                        \
  label : {                                                             \
    [[maybe_unused]] const Rows<float> first =                          \
        OperandOf(kWidth, action[0 % (operands)], addresses, position); \
    [[maybe_unused]] const Rows<float> second =                         \
        OperandOf(kWidth, action[1 % (operands)], addresses, position); \
    [[maybe_unused]] const Rows<float> third =                          \
        OperandOf(kWidth, action[2 % (operands)], addresses, position); \
    RNNVM_UNROLLED for (int i = 0; i < kVectors; ++i) {                 \
      Vector& x = accumulator[i];                                       \
      statement;                                                        \
    }                                                                   \
    action += (operands);                                               \
    RNNVM_DISPATCH;                                                     \
  }

#define RNNVM_OPERAND(place, splats) \
  Fetch<splats>(VectorAt<kWidth, splats>(place, i), lanes)

#define RNNVM_UNARY(name, formula) RNNVM_ACTION(name, 1, x = (formula))
#define RNNVM_BINARY_FORM(name, splats, formula)                     \
  RNNVM_ACTION(name##splats, 1,                                      \
               const Vector a = RNNVM_OPERAND(first, (splats) != 0); \
               x = (formula))
#define RNNVM_BINARY(name, formula) \
  RNNVM_BINARY_FORM(name, 0, formula) RNNVM_BINARY_FORM(name, 1, formula)
#define RNNVM_TERNARY_FORM(name, splats, formula)                         \
  RNNVM_ACTION(name##splats,                                              \
               MapAction::k##name == MapAction::kLoadSum ? 3 : 2,         \
               const Vector a = RNNVM_OPERAND(first, (splats) % 2 != 0);  \
               const Vector b = RNNVM_OPERAND(second, (splats) / 2 != 0); \
               x = (formula))
#define RNNVM_TERNARY(name, formula)   \
  RNNVM_TERNARY_FORM(name, 0, formula) \
  RNNVM_TERNARY_FORM(name, 1, formula) \
  RNNVM_TERNARY_FORM(name, 2, formula) RNNVM_TERNARY_FORM(name, 3, formula)

// Moves the accumulator from `position` to `end`, by `stride` at a time.
template <int kRows, int kWidth, bool kIsPartial>
HWY_NOINLINE void RunVectors(  // NOLINT(readability-function-*)
    const Line& line, int64_t position, int64_t end, int64_t stride) {
  constexpr int kVectors = kRows * kWidth;
  float* const* const addresses = line.addresses;
  const int64_t lanes = kIsPartial ? line.lanes : kLanes;
  alignas(64) float results[kVectors * kLanes];
  Vector accumulator[kVectors];
  RNNVM_UNROLLED for (Vector& x : accumulator) x = Zeros();
  const MapAction* action = line.actions;
#if RNNVM_GNU
  static const void* const kLabels[] = {RNNVM_ALL_LABELS};
  static_assert(std::size(kLabels) == MapAction::kKindCount);
  RNNVM_DISPATCH;
#else
Dispatch:
  switch (action->kind) { RNNVM_ALL_LABELS }
#endif
StoreAndEnd : {
  const Rows<float> out = OperandOf(kWidth, *action, addresses, position);
  RNNVM_UNROLLED for (int i = 0; i < kVectors; ++i)
      Write(accumulator[i], VectorAt<kWidth, false>(out, i), lanes);
}
End:
  if ((position += stride) == end) return;
  action = line.actions;
  RNNVM_DISPATCH;
Apply:
  ApplyInMemory(line, action, position, {kRows, kWidth, lanes}, results);
  RNNVM_UNROLLED for (int i = 0; i < kVectors; ++i) accumulator[i] =
      Read(results + i * kLanes);
  action += 2;
  RNNVM_DISPATCH;
  RNNVM_ACTION(Store, 1, Write(x, VectorAt<kWidth, false>(first, i), lanes))
  RNNVM_ACTION(Spill, 1, Write(x, first.data + i * kLanes))
  RNNVM_ACTIONS(RNNVM_UNARY, RNNVM_BINARY, RNNVM_TERNARY)
}

// Takes as many whole accumulators as are left.
template <int kRows, int kWidth, int kStride, bool kIsPartial = false>
HWY_INLINE void RunPart(const Line& line, int64_t& position, int64_t end) {
  const int64_t count = (end - position) & -kStride;
  if (count == 0) return;
  // A single vector is always masked, which saves a form.
  constexpr bool kMasks = (kIsPartial || kRows * kWidth == 1) && kLanes > 1;
  RunVectors<kRows, kWidth, kMasks>(line, position, position + count, kStride);
  position += count;
}

HWY_INLINE void RunAlong(Line& line, int64_t columns) {
  const int64_t whole = columns / kLanes;
  int64_t position = 0;
  line.lanes = kLanes;
  if constexpr (kLanes > 1 && !RNNVM_SMALL)
    RunPart<1, 8, 8>(line, position, whole);
  RunPart<1, 4, 4>(line, position, whole);
  if constexpr (!RNNVM_SMALL) RunPart<1, 2, 2>(line, position, whole);
  RunPart<1, 1, 1>(line, position, whole);
  line.lanes = columns % kLanes;
  if (line.lanes != 0) RunPart<1, 1, 1>(line, position, whole + 1);
}

template <int kRows, int kWidth, bool kIsPartial = false>
HWY_INLINE int RunStrip(const Line& line, int64_t rows) {
  int64_t position = 0;
  RunPart<kRows, kWidth, kRows, kIsPartial>(line, position, rows);
  RunPart<1, kWidth, 1>(line, position, rows);
  return kWidth;
}

// Returns how many vectors of each row it took.
HWY_INLINE int RunDown(Line& line, int64_t rows, int64_t columns) {
  static_assert(kAccumulatorVectors == 8);
  line.lanes = std::min<int64_t>(columns, kLanes);
  // Each form is a copy of the machine, which scalar code does not repay.
  if constexpr (kLanes == 1 || RNNVM_SMALL) {
    return RunStrip<1, 1>(line, rows);
  } else {
    if (columns >= 4 * kLanes) return RunStrip<2, 4>(line, rows);
    return columns >= 2 * kLanes ? RunStrip<4, 2>(line, rows)
                                 : RunStrip<4, 1, true>(line, rows);
  }
}

void RunMap(const Routines& routines, const MapProgram& program,
            MapAddresses& addresses, int64_t rows, int64_t columns) {
  Line line = {&routines, program.actions, addresses.data()};
  for (int lines = 1;;) {
    if (program.runs_down) {
      lines = RunDown(line, rows, columns);
      if ((columns -= lines * kLanes) <= 0) return;
    } else {
      RunAlong(line, columns);
      if (--rows == 0) return;
    }
    for (int k = 0; k < program.tensors; ++k)
      addresses[k] += lines * program.line_strides[k];
  }
}

void InstallMapMachine(Routines& routines) { routines.map = RunMap; }

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallMapMachine)
#endif
