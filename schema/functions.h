// The elementwise functions of a map, and the activations of other kernels.

#ifndef RNNVM_SCHEMA_FUNCTIONS_H_
#define RNNVM_SCHEMA_FUNCTIONS_H_

#include <array>
#include <cstdint>

namespace rnnvm {

// A map computes in one domain. Operands are converted to it as they are
// loaded, and the result to the output's type as it is stored: floats truncate
// and saturate to i64 (NaN gives 0), narrower integers wrap, and a bool is
// `x != 0`. Comparisons and logic give 0 or 1.
enum class Domain : uint8_t { kFloat, kInteger, kDouble };
// The format version that brought each.
inline constexpr std::array<uint32_t, 3> kDomainSince = {1, 1, 2};

// A function's number is its position, and is stored in files: only append.
// Min, Max, Relu and LeakyRelu propagate NaN. Integer arithmetic wraps.
// `since` is the format version that brought it.
//  name  since  operands  on floats  on integers  gives a bool
#define RNNVM_MAP_FUNCTIONS(X)                                              \
  X(Constant, 1, 0, true, true, false) /* see map_code.h */                 \
  X(Abs, 1, 1, true, true, false)                                           \
  X(Neg, 1, 1, true, true, false)                                           \
  X(Sign, 1, 1, true, true, false)                                          \
  X(Not, 1, 1, true, true, true)                                            \
  X(Relu, 1, 1, true, true, false)                                          \
  X(Floor, 1, 1, true, false, false)                                        \
  X(Ceil, 1, 1, true, false, false)                                         \
  X(Round, 1, 1, true, false, false) /* halves go to even */                \
  X(Trunc, 1, 1, true, false, false)                                        \
  X(RoundToHalf, 1, 1, true, false, false) /* the nearest float16 */        \
  X(Sqrt, 1, 1, true, false, false)                                         \
  X(Exp, 1, 1, true, false, false)                                          \
  X(Expm1, 1, 1, true, false, false)                                        \
  X(Log, 1, 1, true, false, false)                                          \
  X(Log1p, 1, 1, true, false, false)                                        \
  X(Sigmoid, 1, 1, true, false, false)                                      \
  X(Tanh, 1, 1, true, false, false)                                         \
  X(Softplus, 1, 1, true, false, false)                                     \
  X(Erf, 1, 1, true, false, false)                                          \
  X(Sin, 1, 1, true, false, false)                                          \
  X(Cos, 1, 1, true, false, false)                                          \
  X(Tan, 1, 1, true, false, false)                                          \
  X(Asin, 1, 1, true, false, false)                                         \
  X(Acos, 1, 1, true, false, false)                                         \
  X(Atan, 1, 1, true, false, false)                                         \
  X(Sinh, 1, 1, true, false, false)                                         \
  X(Cosh, 1, 1, true, false, false)                                         \
  X(Asinh, 1, 1, true, false, false)                                        \
  X(Acosh, 1, 1, true, false, false)                                        \
  X(Atanh, 1, 1, true, false, false)                                        \
  X(Add, 1, 2, true, true, false)                                           \
  X(Sub, 1, 2, true, true, false)                                           \
  X(Mul, 1, 2, true, true, false)                                           \
  X(Div, 1, 2, true, true, false)  /* integers truncate; by 0 is a fault */ \
  X(Mod, 1, 2, true, true, false)  /* takes the divisor's sign */           \
  X(Fmod, 1, 2, true, true, false) /* takes the dividend's sign */          \
  X(Pow, 1, 2, true, true, false)                                           \
  X(Min, 1, 2, true, true, false)                                           \
  X(Max, 1, 2, true, true, false)                                           \
  X(Atan2, 1, 2, true, false, false)                                        \
  X(LeakyRelu, 1, 2, true, true, false) /* a < 0 ? a * b : a */             \
  X(Equal, 1, 2, true, true, true)                                          \
  X(NotEqual, 1, 2, true, true, true)                                       \
  X(Less, 1, 2, true, true, true)                                           \
  X(LessEqual, 1, 2, true, true, true)                                      \
  X(And, 1, 2, true, true, true)                                            \
  X(Or, 1, 2, true, true, true)                                             \
  X(BitAnd, 1, 2, false, true, false)                                       \
  X(BitOr, 1, 2, false, true, false)                                        \
  X(BitXor, 1, 2, false, true, false)                                       \
  X(Select, 1, 3, true, true, false) /* a != 0 ? b : c */                   \
  X(Log2, 2, 1, true, false, false)                                         \
  X(Log10, 2, 1, true, false, false)

enum class Function : uint8_t {
#define X(name, ...) k##name,
  RNNVM_MAP_FUNCTIONS(X)
#undef X
};

struct FunctionInfo {
  const char* name;
  uint32_t since;
  int operands;
  bool on_floats;
  bool on_integers;
  bool gives_bool;
};

inline constexpr std::array kFunctions = {
#define X(name, ...) FunctionInfo{#name, __VA_ARGS__},
    RNNVM_MAP_FUNCTIONS(X)
#undef X
};

constexpr const FunctionInfo& InfoOf(Function function) {
  return kFunctions[static_cast<int>(function)];
}

// Numbers are stored in files: only append. All of them propagate NaN.
// clang-format off
#define RNNVM_ACTIVATIONS(X)                                   \
  X(Identity)                                                  \
  X(Relu)                                                      \
  X(Tanh)                                                      \
  X(Sigmoid)                                                   \
  X(Affine)          /* alpha * x + beta */                    \
  X(LeakyRelu)       /* x < 0 ? alpha * x : x */               \
  X(ThresholdedRelu) /* x <= alpha ? 0 : x */                  \
  X(ScaledTanh)      /* alpha * tanh(beta * x) */              \
  X(HardSigmoid)     /* alpha * x + beta, clamped to [0, 1] */ \
  X(Elu)             /* x < 0 ? alpha * expm1(x) : x */        \
  X(Softsign)                                                  \
  X(Softplus)                                                  \
  X(Silu)            /* x * sigmoid(x) */
// clang-format on

enum class ActivationKind : uint8_t {
#define X(name) k##name,
  RNNVM_ACTIVATIONS(X)
#undef X
};

#define X(name) #name,
inline constexpr std::array kActivationNames = {RNNVM_ACTIVATIONS(X)};
#undef X

struct Activation {
  ActivationKind kind = ActivationKind::kIdentity;
  float alpha = 0;
  float beta = 0;

  bool operator==(const Activation&) const = default;
};

}  // namespace rnnvm

#endif  // RNNVM_SCHEMA_FUNCTIONS_H_
