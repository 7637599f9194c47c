// Runs a MapProgram. Values stay in registers from one action to the next, and
// each dispatch serves a whole accumulator.

#include <cstdint>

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

// `x` is a vector of the accumulator, and `a` and `b` are those of the
// operands.
#define RNNVM_FOR_EACH_VECTOR(statement)              \
  RNNVM_UNROLLED for (int i = 0; i < kVectors; ++i) { \
    Vector& x = accumulator[i];                       \
    statement;                                        \
  }                                                   \
  break

#define RNNVM_UNARY(name, formula) \
  case MapAction::name:            \
    RNNVM_FOR_EACH_VECTOR(x = (formula))

#define RNNVM_BINARY_CASE(name, splats, formula)                           \
  case MapAction::name + (splats):                                         \
    RNNVM_FOR_EACH_VECTOR(const Vector a = Fetch<splats>(first[i], lanes); \
                          x = (formula))

#define RNNVM_BINARY(name, formula)        \
  RNNVM_BINARY_CASE(name, false, formula); \
  RNNVM_BINARY_CASE(name, true, formula)

#define RNNVM_TERNARY_CASE(name, splats, formula)                    \
  case MapAction::name + (splats):                                   \
    second = OperandOf(*next++, addresses, position);                \
    RNNVM_FOR_EACH_VECTOR(                                           \
        const Vector a = Fetch<(splats) % 2 != 0>(first[i], lanes);  \
        const Vector b = Fetch<(splats) / 2 != 0>(second[i], lanes); \
        x = (formula))

#define RNNVM_TERNARY(name, formula)    \
  RNNVM_TERNARY_CASE(name, 0, formula); \
  RNNVM_TERNARY_CASE(name, 1, formula); \
  RNNVM_TERNARY_CASE(name, 2, formula); \
  RNNVM_TERNARY_CASE(name, 3, formula)

// The vectors from `position` to `end`, which are a multiple of kVectors.
template <int kVectors, bool kIsPartial>
HWY_NOINLINE void RunVectors(  // NOLINT(readability-function-*)
    const Line& line, int64_t position, int64_t end) {
  float* const* const addresses = line.addresses;
  const int64_t lanes = kIsPartial ? line.lanes : kLanes;
  Vector accumulator[kVectors];
  RNNVM_UNROLLED for (Vector& x : accumulator) x = Zeros();
  for (const MapAction* next = line.actions;;) {
    const MapAction* const action = next++;
    const Rows<float> first = OperandOf(*action, addresses, position);
    Rows<float> second;
    switch (action->kind) {
      case MapAction::kEnd:
        if ((position += kVectors) == end) return;
        next = line.actions;
        break;
      case MapAction::kStore:
        RNNVM_FOR_EACH_VECTOR(Write(x, first[i], lanes));
      case MapAction::kSpill:
        RNNVM_FOR_EACH_VECTOR(Write(x, first.data + i * kLanes));
      case MapAction::kApply: {
        alignas(64) float results[kVectors * kLanes];
        ApplyInMemory(line, action, position, kVectors, results);
        next += 2;
        RNNVM_FOR_EACH_VECTOR(x = Read(results + i * kLanes));
      }
        RNNVM_UNARY(kSquare, hn::Mul(x, x));
        RNNVM_UNARY(kRelu, Relu(x));
        RNNVM_UNARY(kExp, Exp(x));
        RNNVM_UNARY(kSigmoid, Sigmoid(x));
        RNNVM_UNARY(kTanh, Tanh(x));
        RNNVM_BINARY(kLoad, a);
        RNNVM_BINARY(kAdd, hn::Add(x, a));
        RNNVM_BINARY(kSub, hn::Sub(x, a));
        RNNVM_BINARY(kSubFrom, hn::Sub(a, x));
        RNNVM_BINARY(kMul, hn::Mul(x, a));
        RNNVM_BINARY(kDiv, hn::Div(x, a));
        RNNVM_BINARY(kDivInto, hn::Div(a, x));
        RNNVM_BINARY(kMax, Larger(x, a));
        RNNVM_BINARY(kMin, Smaller(x, a));
        RNNVM_BINARY(kLess, Truth(hn::Lt(x, a)));
        RNNVM_BINARY(kGreater, Truth(hn::Lt(a, x)));
        RNNVM_BINARY(kLeakyRelu, LeakyRelu(x, a));
        RNNVM_TERNARY(kMulThenAdd, hn::Add(RoundedProduct(x, a), b));
        RNNVM_TERNARY(kAddProduct, hn::Add(x, RoundedProduct(a, b)));
        RNNVM_TERNARY(kLoadProduct, hn::Mul(a, b));
      default:
        __builtin_unreachable();
    }
  }
}

#undef RNNVM_FOR_EACH_VECTOR
#undef RNNVM_UNARY
#undef RNNVM_BINARY_CASE
#undef RNNVM_BINARY
#undef RNNVM_TERNARY_CASE
#undef RNNVM_TERNARY

// Takes as many whole accumulators of kVectors as are left.
template <int kVectors, bool kIsPartial>
HWY_INLINE void RunPart(const Line& line, int64_t& position, int64_t end) {
  const int64_t count = (end - position) & -kVectors;
  if (count == 0) return;
  RunVectors<kVectors, kIsPartial>(line, position, position + count);
  position += count;
}

HWY_INLINE void RunLine(const Line& line, int64_t position, int64_t end) {
  if (kLanes == 1 || line.lanes == kLanes) {
    RunPart<kAccumulatorVectors, false>(line, position, end);
    RunPart<4, false>(line, position, end);
    RunPart<2, false>(line, position, end);
  } else {
    RunPart<4, (kLanes > 1)>(line, position, end);
  }
  RunPart<1, (kLanes > 1)>(line, position, end);
}

void RunMap(const Routines& routines, const MapProgram& program,
            MapAddresses& addresses, int64_t rows, int64_t columns) {
  Line line = {&routines, program.actions, addresses.data(), kLanes};
  const int64_t whole = columns / kLanes;
  const int64_t rest = columns % kLanes;
  for (int64_t left = program.runs_down ? DivideUp(columns, kLanes) : rows;;) {
    --left;
    line.lanes = program.runs_down && left == 0 && rest != 0 ? rest : kLanes;
    RunLine(line, 0, program.runs_down ? rows : whole);
    if (!program.runs_down && rest != 0) {
      line.lanes = rest;
      RunVectors<1, (kLanes > 1)>(line, whole, whole + 1);
    }
    if (left == 0) return;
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
