// Runs a MapProgram. Values stay in registers from one action to the next, and
// each dispatch serves a whole accumulator.

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/map_machine.cc"
#include <hwy/foreach_target.h>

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

HWY_INLINE Rows<float> OperandOf(const MapAction& action,
                                 float* const* addresses, int64_t position) {
  return {addresses[action.slot] + action.offset + position * action.advance,
          action.step};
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
                                int64_t position, int vectors, float* out) {
  MapOperands operands;
  for (int k = 0; k < InfoOf(action->function).operands; ++k) {
    const Rows<float> operand = OperandOf(action[k], line.addresses, position);
    operands[k] = {{operand.data, operand.stride}, action[k].splats};
  }
  line.routines->map_routines[static_cast<int>(action->function)](
      operands, vectors, line.lanes, out);
}

// Along a row the vectors of an operand are neighbours, or one float stands for
// all of them. So their addresses need no arithmetic.
template <bool kRunsDown, bool kSplats>
HWY_INLINE float* VectorAt(Rows<float> operand, int i) {
  return kRunsDown ? operand[i] : operand.data + (kSplats ? 0 : i * kLanes);
}

// The code of each kind of action, in their order. `x` is a vector of the
// accumulator, and `a` and `b` are those of the operands.
#define RNNVM_ACTIONS(UNARY, BINARY, TERNARY)           \
  UNARY(Square, hn::Mul(x, x))                          \
  UNARY(Relu, Relu(x))                                  \
  UNARY(Exp, Exp(x))                                    \
  UNARY(Sigmoid, Sigmoid(x))                            \
  UNARY(Tanh, Tanh(x))                                  \
  BINARY(Load, a)                                       \
  BINARY(Add, hn::Add(x, a))                            \
  BINARY(Sub, hn::Sub(x, a))                            \
  BINARY(SubFrom, hn::Sub(a, x))                        \
  BINARY(Mul, hn::Mul(x, a))                            \
  BINARY(Div, hn::Div(x, a))                            \
  BINARY(DivInto, hn::Div(a, x))                        \
  BINARY(Max, Larger(x, a))                             \
  BINARY(Min, Smaller(x, a))                            \
  BINARY(Less, Truth(hn::Lt(x, a)))                     \
  BINARY(Greater, Truth(hn::Lt(a, x)))                  \
  BINARY(LeakyRelu, LeakyRelu(x, a))                    \
  TERNARY(MulThenAdd, hn::Add(RoundedProduct(x, a), b)) \
  TERNARY(AddProduct, hn::Add(x, RoundedProduct(a, b))) \
  TERNARY(LoadProduct, hn::Mul(a, b))

#define RNNVM_LABEL(name, formula) &&name,
#define RNNVM_TWO_LABELS(name, formula) &&name##0, &&name##1,
#define RNNVM_FOUR_LABELS(name, formula) \
  &&name##0, &&name##1, &&name##2, &&name##3,

// Each action ends in a jump of its own, which a processor predicts sooner than
// the one jump of a switch.
#define RNNVM_ACTION(label, operands, statement)                         \
  label : {                                                              \
    const Rows<float> first = OperandOf(action[0], addresses, position); \
    const Rows<float> second =                                           \
        OperandOf(action[(operands) / 2], addresses, position);          \
    (void)first, (void)second;                                           \
    RNNVM_UNROLLED for (int i = 0; i < kVectors; ++i) {                  \
      Vector& x = accumulator[i];                                        \
      statement;                                                         \
    }                                                                    \
    action += (operands);                                                \
    goto* kLabels[action->kind];                                         \
  }

#define RNNVM_OPERAND(place, splats) \
  Fetch<splats>(VectorAt<kRunsDown, splats>(place, i), lanes)

#define RNNVM_UNARY(name, formula) RNNVM_ACTION(name, 1, x = (formula))
#define RNNVM_BINARY_FORM(name, splats, formula)                     \
  RNNVM_ACTION(name##splats, 1,                                      \
               const Vector a = RNNVM_OPERAND(first, (splats) != 0); \
               x = (formula))
#define RNNVM_BINARY(name, formula) \
  RNNVM_BINARY_FORM(name, 0, formula) RNNVM_BINARY_FORM(name, 1, formula)
#define RNNVM_TERNARY_FORM(name, splats, formula)                         \
  RNNVM_ACTION(name##splats, 2,                                           \
               const Vector a = RNNVM_OPERAND(first, (splats) % 2 != 0);  \
               const Vector b = RNNVM_OPERAND(second, (splats) / 2 != 0); \
               x = (formula))
#define RNNVM_TERNARY(name, formula)                                        \
  RNNVM_TERNARY_FORM(name, 0, formula)                                      \
  RNNVM_TERNARY_FORM(name, 1, formula) RNNVM_TERNARY_FORM(name, 2, formula) \
      RNNVM_TERNARY_FORM(name, 3, formula)

// The vectors from `position` to `end`, which are a multiple of kVectors.
template <int kVectors, bool kIsPartial, bool kRunsDown>
HWY_NOINLINE void RunVectors(  // NOLINT(readability-function-*)
    const Line& line, int64_t position, int64_t end) {
  static const void* const kLabels[] = {
      &&End, &&Store, &&Spill, &&Apply,
      RNNVM_ACTIONS(RNNVM_LABEL, RNNVM_TWO_LABELS, RNNVM_FOUR_LABELS)};
  static_assert(std::size(kLabels) == MapAction::kKindCount);
  float* const* const addresses = line.addresses;
  const int64_t lanes = kIsPartial ? line.lanes : kLanes;
  alignas(64) float results[kVectors * kLanes];
  Vector accumulator[kVectors];
  RNNVM_UNROLLED for (Vector& x : accumulator) x = Zeros();
  const MapAction* action = line.actions;
  goto* kLabels[action->kind];
End:
  if ((position += kVectors) == end) return;
  action = line.actions;
  goto* kLabels[action->kind];
Apply:
  ApplyInMemory(line, action, position, kVectors, results);
  RNNVM_UNROLLED for (int i = 0; i < kVectors; ++i) accumulator[i] =
      Read(results + i * kLanes);
  action += 3;
  goto* kLabels[action->kind];
  RNNVM_ACTION(Store, 1, Write(x, VectorAt<kRunsDown, false>(first, i), lanes))
  RNNVM_ACTION(Spill, 1, Write(x, first.data + i * kLanes))
  RNNVM_ACTIONS(RNNVM_UNARY, RNNVM_BINARY, RNNVM_TERNARY)
}

// Takes as many whole accumulators of kVectors as are left.
template <int kVectors, bool kIsPartial, bool kRunsDown>
HWY_INLINE void RunPart(const Line& line, int64_t& position, int64_t end) {
  const int64_t count = (end - position) & -kVectors;
  if (count == 0) return;
  RunVectors<kVectors, kIsPartial && (kLanes > 1), kRunsDown && (kVectors > 1)>(
      line, position, position + count);
  position += count;
}

HWY_INLINE void RunAlong(Line& line, int64_t columns) {
  const int64_t whole = columns / kLanes;
  int64_t position = 0;
  line.lanes = kLanes;
  RunPart<kAccumulatorVectors, false, false>(line, position, whole);
  RunPart<4, false, false>(line, position, whole);
  RunPart<2, false, false>(line, position, whole);
  RunPart<1, true, false>(line, position, whole);
  line.lanes = columns % kLanes;
  if (line.lanes != 0) RunPart<1, true, false>(line, position, whole + 1);
}

HWY_INLINE void RunDown(Line& line, int64_t rows, int64_t columns) {
  int64_t position = 0;
  line.lanes = std::min<int64_t>(columns, kLanes);
  if (line.lanes == kLanes)
    RunPart<kAccumulatorVectors, false, true>(line, position, rows);
  RunPart<4, true, true>(line, position, rows);
  RunPart<1, true, true>(line, position, rows);
}

void RunMap(const Routines& routines, const MapProgram& program,
            MapAddresses& addresses, int64_t rows, int64_t columns) {
  Line line = {&routines, program.actions, addresses.data()};
  for (;;) {
    if (program.runs_down) {
      RunDown(line, rows, columns);
      if ((columns -= kLanes) <= 0) return;
    } else {
      RunAlong(line, columns);
      if (--rows == 0) return;
    }
    for (int k = 0; k < program.tensors; ++k)
      addresses[k] += program.line_strides[k];
  }
}

void Install(Routines& routines) { routines.map = RunMap; }

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallMapMachine)
#endif
