// The atoms of Expr, each made only where it does not simplify away.

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "compiler/ir/expr.h"
#include "compiler/ir/expr_internal.h"

namespace rnnvm::ir {
namespace {

using Kind = Atom::Kind;

Expr FromAtom(Atom atom) {
  return Expr::FromTerms(
      0, {{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

int64_t FloorQuotient(int64_t a, int64_t b) {
  if (b == -1) return WrapMultiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Expr DivideByPositive(const Expr& a, int64_t divisor) {
  // Whole multiples of the divisor come out of the quotient.
  const int64_t whole = FloorQuotient(a.constant_term(), divisor);
  std::vector<Term> outside;
  std::vector<Term> inside;
  for (const Term& term : a.terms()) {
    if (term.coefficient % divisor == 0) {
      outside.push_back({term.coefficient / divisor, term.factors});
    } else {
      inside.push_back(term);
    }
  }
  const Expr rest = Expr::FromTerms(
      WrapAdd(a.constant_term(), WrapMultiply(whole, -divisor)), inside);
  Bounds bounds = rest.bounds();
  if (bounds.low != kUnbounded.low) {
    bounds.low = FloorQuotient(bounds.low, divisor);
  }
  if (bounds.high != kUnbounded.high) {
    bounds.high = FloorQuotient(bounds.high, divisor);
  }
  return Expr::FromTerms(whole, outside) +
         MakeAtom(Kind::kFloorDiv, {rest, divisor}, bounds);
}

// Whether a <= b always. Subtraction alone could wrap at the int64 extremes.
bool NeverAbove(const Expr& a, const Expr& b) {
  if (a.bounds().high <= b.bounds().low) return true;
  constexpr int64_t kSafe = int64_t{1} << 61;
  const auto is_safe = [](int64_t x) { return x > -kSafe && x < kSafe; };
  return is_safe(a.constant_term()) && is_safe(b.constant_term()) &&
         (b - a).bounds().low >= 0;
}

Expr Extreme(Kind kind, Expr a, Expr b) {
  const bool is_min = kind == Kind::kMin;
  if (NeverAbove(a, b)) return is_min ? a : b;
  if (NeverAbove(b, a)) return is_min ? b : a;
  if (b.fingerprint() < a.fingerprint()) std::swap(a, b);
  const Bounds bounds = is_min ? MinBounds(a.bounds(), b.bounds())
                               : MaxBounds(a.bounds(), b.bounds());
  return MakeAtom(kind, {a, b}, bounds);
}

Expr Truth(const Expr& a) { return IsCondition(a.bounds()) ? a : 1 - Not(a); }

Expr Rebuild(Kind kind, const std::vector<Expr>& x) {
  switch (kind) {
    case Kind::kFloorDiv:
      return FloorDiv(x[0], x[1]);
    case Kind::kMin:
    case Kind::kMax:
      return Extreme(kind, x[0], x[1]);
    case Kind::kIsZero:
      return Not(x[0]);
    case Kind::kIsNegative:
      return Less(x[0], 0);
    case Kind::kSelect:
      return Select(x[0], x[1], x[2]);
    default:
      return x[0];
  }
}

// Atoms are shared, so each is rebuilt once.
class Substitution {
 public:
  using Replacement = std::function<std::optional<Expr>(int)>;
  explicit Substitution(const Replacement& replacement)
      : replacement_(replacement) {}

  Expr Apply(const Expr& x) {
    Expr sum = x.constant_term();
    for (const Term& term : x.terms()) {
      Expr product = term.coefficient;
      for (const auto& atom : term.factors) product = product * Apply(atom);
      sum = sum + product;
    }
    return sum;
  }

 private:
  Expr Apply(const std::shared_ptr<const Atom>& atom) {
    if (atom->kind == Kind::kSymbol) {
      return replacement_(atom->symbols[0])
          .value_or(Expr::FromTerms(0, {{1, {atom}}}));
    }
    if (auto found = done_.find(atom->fingerprint); found != done_.end()) {
      return found->second;
    }
    std::vector<Expr> operands;
    for (const Expr& x : atom->operands) operands.push_back(Apply(x));
    return done_[atom->fingerprint] = Rebuild(atom->kind, operands);
  }

  const Replacement& replacement_;
  std::map<Fingerprint, Expr> done_;
};

}  // namespace

Expr MakeAtom(Kind kind, std::vector<Expr> operands, Bounds bounds) {
  if (bounds.low == bounds.high) return bounds.low;
  Atom atom = {.kind = kind, .bounds = bounds};
  atom.fingerprint.Mix(static_cast<uint64_t>(kind));
  for (const Expr& operand : operands) {
    atom.fingerprint.Mix(operand.fingerprint());
    operand.CollectSymbols(atom.symbols);
    atom.depth = std::max(atom.depth, operand.depth() + 1);
    atom.known_at_bind &= operand.KnownAtBind();
  }
  std::sort(atom.symbols.begin(), atom.symbols.end());
  atom.symbols.erase(std::unique(atom.symbols.begin(), atom.symbols.end()),
                     atom.symbols.end());
  atom.operands = std::move(operands);
  return FromAtom(std::move(atom));
}

Expr Expr::Symbol(int id, std::string name, Bounds bounds, bool is_input_size) {
  Atom atom = {.name = std::move(name),
               .symbols = {id},
               .bounds = bounds,
               .known_at_bind = is_input_size};
  atom.fingerprint.Mix(~static_cast<uint64_t>(id));
  return FromAtom(std::move(atom));
}

Expr Expr::Substitute(
    const std::function<std::optional<Expr>(int)>& replacement) const {
  return IsConstant() ? *this : Substitution(replacement).Apply(*this);
}

double Estimate(const Expr& x) {
  const Expr typical =
      x.Substitute([](int id) { return Expr(1009 + 6 * (id % 64)); });
  return std::abs(static_cast<double>(typical.constant_term()));
}

std::optional<Expr> DivideExactly(const Expr& a, const Expr& b) {
  if (b == 0) return std::nullopt;
  if (a == b) return 1;
  if (!b.IsConstant() && (b.terms().size() > 1 || b.constant_term() != 0)) {
    return std::nullopt;
  }
  const Term divisor = b.IsConstant() ? Term{b.constant_term()} : b.terms()[0];
  std::vector<Term> terms = TermsWithConstant(a);
  for (Term& term : terms) {
    const int64_t quotient =
        FloorQuotient(term.coefficient, divisor.coefficient);
    if (WrapMultiply(quotient, divisor.coefficient) != term.coefficient) {
      return std::nullopt;
    }
    term.coefficient = quotient;
    for (const auto& factor : divisor.factors) {
      const auto found = std::find_if(
          term.factors.begin(), term.factors.end(), [&](const auto& atom) {
            return atom->fingerprint == factor->fingerprint;
          });
      if (found == term.factors.end()) return std::nullopt;
      term.factors.erase(found);
    }
  }
  return Expr::FromTerms(0, std::move(terms));
}

Expr FloorDiv(const Expr& a, const Expr& b) {
  if (const std::optional<Expr> exact = DivideExactly(a, b)) return *exact;
  if (b.IsConstant() && b != 0) {
    const int64_t divisor = b.constant_term();
    if (a.IsConstant()) return FloorQuotient(a.constant_term(), divisor);
    if (divisor > 0) return DivideByPositive(a, divisor);
  }
  if (a.bounds().low >= 0 && a.bounds().high < b.bounds().low) return 0;
  Bounds bounds;
  if (b != 0 && a.bounds().low >= 0 && b.bounds().low >= 0) {
    bounds = {0, a.bounds().high};
  }
  return MakeAtom(Kind::kFloorDiv, {a, b}, bounds);
}

Expr CeilDiv(const Expr& a, const Expr& b) {
  return b.bounds().low > 0 ? FloorDiv(a + b - 1, b) : -FloorDiv(-a, b);
}

Expr TruncDiv(const Expr& a, const Expr& b) {
  if (a.bounds().low >= 0 && b.bounds().low >= 0) return FloorDiv(a, b);
  return Select(Equal(Less(a, 0), Less(b, 0)), FloorDiv(a, b), CeilDiv(a, b));
}

Expr Mod(const Expr& a, const Expr& b) { return a - FloorDiv(a, b) * b; }
Expr Min(const Expr& a, const Expr& b) { return Extreme(Kind::kMin, a, b); }
Expr Max(const Expr& a, const Expr& b) { return Extreme(Kind::kMax, a, b); }

Expr Not(const Expr& a) {
  const Bounds bounds = a.bounds();
  if (bounds.low > 0 || bounds.high < 0) return 0;
  if (IsCondition(bounds)) return 1 - a;
  // The sign is normalised, so that a == b and b == a are one expression.
  const bool flip = a.terms()[0].coefficient < 0;
  return MakeAtom(Kind::kIsZero, {flip ? -a : a}, {0, 1});
}

Expr Equal(const Expr& a, const Expr& b) {
  const Bounds x = a.bounds();
  const Bounds y = b.bounds();
  return x.high < y.low || y.high < x.low ? 0 : Not(a - b);
}

Expr NotEqual(const Expr& a, const Expr& b) { return 1 - Equal(a, b); }

Expr Less(const Expr& a, const Expr& b) {
  if (NeverAbove(b, a)) return 0;
  if (a.bounds().high < b.bounds().low) return 1;
  const Expr difference = a - b;
  if (difference.bounds().high < 0) return 1;
  if (difference.IsConstant()) return 0;
  // The sign is normalised, so that a < b and 1 - (b <= a) are one expression.
  if (difference.terms()[0].coefficient < 0) {
    return 1 - MakeAtom(Kind::kIsNegative, {-difference - 1}, {0, 1});
  }
  return MakeAtom(Kind::kIsNegative, {difference}, {0, 1});
}

Expr LessEqual(const Expr& a, const Expr& b) { return 1 - Less(b, a); }

Expr And(const Expr& a, const Expr& b) { return Min(Truth(a), Truth(b)); }
Expr Or(const Expr& a, const Expr& b) { return Max(Truth(a), Truth(b)); }

Expr Select(const Expr& condition, const Expr& a, const Expr& b) {
  const Expr truth = Truth(condition);
  if (truth == 1 || a == b) return a;
  if (truth == 0) return b;
  if (a == 1 && b == 0) return truth;
  if (a == 0 && b == 1) return 1 - truth;
  const Bounds x = a.bounds();
  const Bounds y = b.bounds();
  return MakeAtom(Kind::kSelect, {truth, a, b},
                  {std::min(x.low, y.low), std::max(x.high, y.high)});
}

}  // namespace rnnvm::ir
