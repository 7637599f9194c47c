// Symbolic 64-bit integers: sizes, loop counters and conditions.

#ifndef RNNVM_COMPILER_IR_EXPR_H_
#define RNNVM_COMPILER_IR_EXPR_H_

#include <compare>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include "schema/types.h"

namespace rnnvm::ir {

struct Atom;
struct Term;

// Inclusive. The extreme values mean "unbounded".
struct Bounds {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();
};

// Expressions are walked recursively.
inline constexpr int kMaxExprDepth = 1000;

// A 128-bit structural hash, which stands for the structure.
struct Fingerprint {
  uint64_t first = 0;
  uint64_t second = 0;

  void Mix(uint64_t word);
  void Mix(const Fingerprint& other);
  auto operator<=>(const Fingerprint&) const = default;
};

// A polynomial over atoms, in a canonical form. A condition is 0 or 1.
class Expr {
 public:
  Expr() = default;
  Expr(int64_t value) : constant_(value) {}  // NOLINT: a number is an Expr.

  // `id` identifies the symbol within a graph. An input size is known before
  // the program runs; any other symbol is defined by a node.
  static Expr Symbol(int id, std::string name, Bounds bounds,
                     bool is_input_size);

  bool IsConstant() const { return terms_ == nullptr; }
  std::optional<int64_t> AsConstant() const;
  // The atom, if this is one atom and no more; else null.
  const Atom* AsAtom() const;
  // The id, if this is one symbol and no more.
  std::optional<int> AsSymbol() const;

  int64_t constant_term() const { return constant_; }
  const std::vector<Term>& terms() const;

  Bounds bounds() const;
  int depth() const;
  Fingerprint fingerprint() const;
  // Whether it follows from the input shapes alone.
  bool KnownAtBind() const;
  // Appends the ids of its symbols, perhaps with repeats.
  void CollectSymbols(std::vector<int>& ids) const;
  // Whether `wanted` holds for the id of any of them.
  bool UsesAny(const std::function<bool(int)>& wanted) const;
  bool Uses(int id) const;
  // False if `symbol` is not just a symbol.
  bool Uses(const Expr& symbol) const;
  // Replaces each symbol for which `replacement` returns a value.
  Expr Substitute(
      const std::function<std::optional<Expr>(int)>& replacement) const;
  std::string ToString() const;

  // Whether the two are the same expression. Equal() builds a condition.
  friend bool operator==(const Expr& a, const Expr& b);
  friend Expr operator+(const Expr& a, const Expr& b);
  friend Expr operator*(const Expr& a, const Expr& b);
  friend Expr operator-(const Expr& a) { return a * -1; }
  friend Expr operator-(const Expr& a, const Expr& b) { return a + -b; }

  static Expr FromTerms(int64_t constant, std::vector<Term> terms);

 private:
  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Atom {
  enum class Kind : uint8_t {
    kSymbol,
    kFloorDiv,
    kMin,
    kMax,
    kIsZero,
    kIsNegative,
    kSelect,
    kGroup  // Parentheses, which keep a product from expanding without limit.
  };
  Kind kind = Kind::kSymbol;
  std::vector<Expr> operands;
  std::string name;          // Only for a symbol.
  std::vector<int> symbols;  // Sorted ids of all that it uses.
  Bounds bounds;
  Fingerprint fingerprint;
  int depth = 0;
  bool known_at_bind = true;
};

struct Term {
  int64_t coefficient = 1;
  std::vector<std::shared_ptr<const Atom>> factors;
};

// Division by zero fails when the program runs. Mod takes the divisor's sign.
Expr FloorDiv(const Expr& a, const Expr& b);
Expr CeilDiv(const Expr& a, const Expr& b);
Expr TruncDiv(const Expr& a, const Expr& b);
Expr Mod(const Expr& a, const Expr& b);
Expr Min(const Expr& a, const Expr& b);
Expr Max(const Expr& a, const Expr& b);
// a / b, if b is one term that divides every term of a.
std::optional<Expr> DivideExactly(const Expr& a, const Expr& b);

Expr Equal(const Expr& a, const Expr& b);
Expr NotEqual(const Expr& a, const Expr& b);
Expr Less(const Expr& a, const Expr& b);
Expr LessEqual(const Expr& a, const Expr& b);
// These take any nonzero value as true.
Expr Not(const Expr& a);
Expr And(const Expr& a, const Expr& b);
Expr Or(const Expr& a, const Expr& b);
Expr Select(const Expr& condition, const Expr& a, const Expr& b);

using Shape = std::vector<Expr>;

Expr Product(const Shape& shape);
std::optional<std::vector<int64_t>> AsConstants(const Shape& shape);
// The value with each symbol at a typical size, for choices that affect only
// speed. Symbols get different sizes, of about a thousand.
double Estimate(const Expr& x);
// Such as "[B, 2*T, 40]".
std::string ToString(const Shape& shape);

}  // namespace rnnvm::ir

#endif  // RNNVM_COMPILER_IR_EXPR_H_
