// The elementwise functions of a map, and the activations of other kernels.

#ifndef RNNVM_KERNELS_REFERENCE_FUNCTIONS_H_
#define RNNVM_KERNELS_REFERENCE_FUNCTIONS_H_

#include <array>
#include <cstdint>

namespace rnnvm::kernels {

// A map computes in one domain. Operands are converted to it as they are
// loaded, and the result to the output's type as it is stored: floats truncate
// and saturate to i64 (NaN gives 0), narrower integers wrap, and a bool is
// `x != 0`. Comparisons and logic give 0 or 1.
enum class Domain : uint8_t { kFloat, kInteger, kDouble };
inline constexpr int kDomainCount = 3;

// A function's number is its position, and is stored in files: only append.
// Min, Max, Relu and LeakyRelu propagate NaN. Integer arithmetic wraps.
//  name  operands  on floats  on integers
#define RNNVM_MAP_FUNCTIONS(X)                                    \
  X(Constant, 0, true, true) /* see map::ConstantOf */            \
  X(Abs, 1, true, true)                                           \
  X(Neg, 1, true, true)                                           \
  X(Sign, 1, true, true)                                          \
  X(Not, 1, true, true)                                           \
  X(Relu, 1, true, true)                                          \
  X(Floor, 1, true, false)                                        \
  X(Ceil, 1, true, false)                                         \
  X(Round, 1, true, false) /* halves go to even */                \
  X(Trunc, 1, true, false)                                        \
  X(RoundToHalf, 1, true, false) /* the nearest float16 */        \
  X(Sqrt, 1, true, false)                                         \
  X(Exp, 1, true, false)                                          \
  X(Expm1, 1, true, false)                                        \
  X(Log, 1, true, false)                                          \
  X(Log1p, 1, true, false)                                        \
  X(Sigmoid, 1, true, false)                                      \
  X(Tanh, 1, true, false)                                         \
  X(Softplus, 1, true, false)                                     \
  X(Erf, 1, true, false)                                          \
  X(Sin, 1, true, false)                                          \
  X(Cos, 1, true, false)                                          \
  X(Tan, 1, true, false)                                          \
  X(Asin, 1, true, false)                                         \
  X(Acos, 1, true, false)                                         \
  X(Atan, 1, true, false)                                         \
  X(Sinh, 1, true, false)                                         \
  X(Cosh, 1, true, false)                                         \
  X(Asinh, 1, true, false)                                        \
  X(Acosh, 1, true, false)                                        \
  X(Atanh, 1, true, false)                                        \
  X(Add, 2, true, true)                                           \
  X(Sub, 2, true, true)                                           \
  X(Mul, 2, true, true)                                           \
  X(Div, 2, true, true)  /* integers truncate; by 0 is a fault */ \
  X(Mod, 2, true, true)  /* takes the divisor's sign */           \
  X(Fmod, 2, true, true) /* takes the dividend's sign */          \
  X(Pow, 2, true, true)                                           \
  X(Min, 2, true, true)                                           \
  X(Max, 2, true, true)                                           \
  X(Atan2, 2, true, false)                                        \
  X(LeakyRelu, 2, true, true) /* a < 0 ? a * b : a */             \
  X(Equal, 2, true, true)                                         \
  X(NotEqual, 2, true, true)                                      \
  X(Less, 2, true, true)                                          \
  X(LessEqual, 2, true, true)                                     \
  X(And, 2, true, true)                                           \
  X(Or, 2, true, true)                                            \
  X(BitAnd, 2, false, true)                                       \
  X(BitOr, 2, false, true)                                        \
  X(BitXor, 2, false, true)                                       \
  X(Select, 3, true, true) /* a != 0 ? b : c */                   \
  X(Log2, 1, true, false)                                         \
  X(Log10, 1, true, false)

enum class Function : uint8_t {
#define X(name, operands, on_floats, on_integers) k##name,
  RNNVM_MAP_FUNCTIONS(X)
#undef X
};

struct FunctionInfo {
  const char* name;
  int operands;
  bool on_floats;
  bool on_integers;
};

inline constexpr std::array kFunctions = {
#define X(name, operands, on_floats, on_integers) \
  FunctionInfo{#name, operands, on_floats, on_integers},
    RNNVM_MAP_FUNCTIONS(X)
#undef X
};

constexpr const FunctionInfo& InfoOf(Function function) {
  return kFunctions[static_cast<int>(function)];
}

constexpr bool GivesBool(Function function) {
  return function == Function::kNot ||
         (function >= Function::kEqual && function <= Function::kOr);
}

// Numbers are stored in files: only append. All of them propagate NaN.
enum class ActivationKind : uint8_t {
  kIdentity,
  kRelu,
  kTanh,
  kSigmoid,
  kAffine,           // alpha * x + beta
  kLeakyRelu,        // x < 0 ? alpha * x : x
  kThresholdedRelu,  // x <= alpha ? 0 : x
  kScaledTanh,       // alpha * tanh(beta * x)
  kHardSigmoid,      // alpha * x + beta, clamped to [0, 1]
  kElu,              // x < 0 ? alpha * expm1(x) : x
  kSoftsign,
  kSoftplus,
  kSilu,  // x * sigmoid(x)
};

inline constexpr std::array kActivationNames = {"Identity",
                                                "Relu",
                                                "Tanh",
                                                "Sigmoid",
                                                "Affine",
                                                "LeakyRelu",
                                                "ThresholdedRelu",
                                                "ScaledTanh",
                                                "HardSigmoid",
                                                "Elu",
                                                "Softsign",
                                                "Softplus",
                                                "Silu"};

struct Activation {
  ActivationKind kind = ActivationKind::kIdentity;
  float alpha = 0;
  float beta = 0;

  bool operator==(const Activation&) const = default;
};

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_FUNCTIONS_H_
