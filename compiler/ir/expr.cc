// Polynomials: their canonical form, bounds and text. expr_functions.cc has
// the atoms.

#include "compiler/ir/expr.h"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/ir/expr_internal.h"

namespace rnnvm::ir {
namespace {

using AtomPointer = std::shared_ptr<const Atom>;

bool AtomBefore(const AtomPointer& a, const AtomPointer& b) {
  return a->fingerprint < b->fingerprint;
}

bool FactorsBefore(const Term& a, const Term& b) {
  return std::lexicographical_compare(a.factors.begin(), a.factors.end(),
                                      b.factors.begin(), b.factors.end(),
                                      AtomBefore);
}

Term MultiplyTerms(const Term& a, const Term& b) {
  Term product = {WrapMultiply(a.coefficient, b.coefficient), {}};
  std::merge(a.factors.begin(), a.factors.end(), b.factors.begin(),
             b.factors.end(), std::back_inserter(product.factors), AtomBefore);
  // A condition is 0 or 1, so its square is itself.
  const auto repeats = [](const AtomPointer& x, const AtomPointer& y) {
    return x->fingerprint == y->fingerprint && IsCondition(x->bounds);
  };
  product.factors.erase(
      std::unique(product.factors.begin(), product.factors.end(), repeats),
      product.factors.end());
  return product;
}

Bounds TermwiseBounds(const Expr& x) {
  Bounds sum = {x.constant_term(), x.constant_term()};
  for (const Term& term : x.terms()) {
    Bounds product = {term.coefficient, term.coefficient};
    for (const AtomPointer& factor : term.factors) {
      product = MultiplyBounds(product, factor->bounds);
    }
    sum = AddBounds(sum, product);
  }
  return sum;
}

// Termwise bounds miss that T - min(T, 1) is never negative. Trying both sides
// of a min or max finds it.
Bounds SplitBounds(const Expr& x, int splits) {
  const Bounds whole = TermwiseBounds(x);
  if (splits == 0 || x.terms().size() < 2) return whole;
  for (const Term& term : x.terms()) {
    const Atom& atom = *term.factors[0];
    const bool is_max = atom.kind == Atom::Kind::kMax;
    if (term.factors.size() > 1 || (!is_max && atom.kind != Atom::Kind::kMin)) {
      continue;
    }
    const Expr rest = x - Expr::FromTerms(0, {term});
    const Bounds a =
        SplitBounds(rest + atom.operands[0] * term.coefficient, splits - 1);
    const Bounds b =
        SplitBounds(rest + atom.operands[1] * term.coefficient, splits - 1);
    const Bounds split =
        is_max == (term.coefficient > 0) ? MaxBounds(a, b) : MinBounds(a, b);
    return {std::max(whole.low, split.low), std::min(whole.high, split.high)};
  }
  return whole;
}

std::string AtomText(const Atom& atom) {
  constexpr int kDeepestShown = 4;
  constexpr std::array kNames = {"",        "floordiv",    "min",    "max",
                                 "is_zero", "is_negative", "select", ""};
  if (atom.kind == Atom::Kind::kSymbol) return atom.name;
  std::string text = std::string(kNames[static_cast<int>(atom.kind)]) + "(";
  if (atom.depth > kDeepestShown) return text + "...)";
  for (const Expr& operand : atom.operands) {
    text += (text.back() == '(' ? "" : ", ") + operand.ToString();
  }
  return text + ")";
}

}  // namespace

void Fingerprint::Mix(uint64_t word) {
  const auto scramble = [](uint64_t x, uint64_t multiplier) {
    x = (x ^ (x >> 31)) * multiplier;
    x = (x ^ (x >> 29)) * 0xd6e8feb86659fd93;
    return x ^ (x >> 32);
  };
  first = scramble(first + word + 0x9e3779b97f4a7c15, 0xa24baed4963ee407);
  second = scramble((second ^ word) + first, 0x9fb21c651e98df25);
}

void Fingerprint::Mix(const Fingerprint& other) {
  Mix(other.first);
  Mix(other.second);
}

std::vector<Term> TermsWithConstant(const Expr& x) {
  std::vector<Term> terms = x.terms();
  if (x.constant_term() != 0) terms.push_back({x.constant_term(), {}});
  return terms;
}

Expr Expr::FromTerms(int64_t constant, std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(), FactorsBefore);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = WrapAdd(constant, term.coefficient);
    } else if (!merged.empty() && !FactorsBefore(merged.back(), term)) {
      merged.back().coefficient =
          WrapAdd(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Expr result(constant);
  if (!merged.empty()) {
    result.terms_ =
        std::make_shared<const std::vector<Term>>(std::move(merged));
  }
  return result;
}

std::optional<int64_t> Expr::AsConstant() const {
  if (!IsConstant()) return std::nullopt;
  return constant_;
}

const Atom* Expr::AsAtom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms()[0];
  if (term.coefficient != 1 || term.factors.size() != 1) return nullptr;
  return term.factors[0].get();
}

std::optional<int> Expr::AsSymbol() const {
  const Atom* atom = AsAtom();
  if (atom == nullptr || atom->kind != Atom::Kind::kSymbol) return std::nullopt;
  return atom->symbols[0];
}

const std::vector<Term>& Expr::terms() const {
  static const auto* const none = new std::vector<Term>();
  return terms_ != nullptr ? *terms_ : *none;
}

Bounds Expr::bounds() const { return SplitBounds(*this, 3); }

int Expr::depth() const {
  int depth = 0;
  for (const Term& term : terms()) {
    for (const auto& atom : term.factors) depth = std::max(depth, atom->depth);
  }
  return depth;
}

Fingerprint Expr::fingerprint() const {
  Fingerprint print;
  print.Mix(constant_);
  for (const Term& term : terms()) {
    print.Mix(term.coefficient);
    for (const auto& atom : term.factors) print.Mix(atom->fingerprint);
  }
  return print;
}

bool Expr::KnownAtBind() const {
  for (const Term& term : terms()) {
    for (const auto& atom : term.factors) {
      if (!atom->known_at_bind) return false;
    }
  }
  return true;
}

void Expr::CollectSymbols(std::vector<int>& ids) const {
  for (const Term& term : terms()) {
    for (const auto& atom : term.factors) {
      ids.insert(ids.end(), atom->symbols.begin(), atom->symbols.end());
    }
  }
}

bool Expr::UsesAny(const std::function<bool(int)>& wanted) const {
  std::vector<int> ids;
  CollectSymbols(ids);
  return std::ranges::any_of(ids, wanted);
}

bool Expr::Uses(int id) const {
  return UsesAny([id](int other) { return other == id; });
}

bool Expr::Uses(const Expr& symbol) const {
  return Uses(symbol.AsSymbol().value_or(-1));
}

std::string Expr::ToString() const {
  std::string text;
  const auto append = [&](const std::string& part) {
    text += (text.empty() || part[0] == '-' ? "" : "+") + part;
  };
  for (const Term& term : terms()) {
    std::string part = std::to_string(term.coefficient) + "*";
    if (part == "1*" || part == "-1*") part.resize(part.size() - 2);
    for (const auto& atom : term.factors) part += AtomText(*atom) + "*";
    append(part.substr(0, part.size() - 1));
  }
  if (constant_ != 0 || text.empty()) append(std::to_string(constant_));
  return text;
}

bool operator==(const Expr& a, const Expr& b) {
  if (a.constant_ != b.constant_) return false;
  return a.terms_ == b.terms_ || a.fingerprint() == b.fingerprint();
}

Expr operator+(const Expr& a, const Expr& b) {
  const int64_t constant = WrapAdd(a.constant_, b.constant_);
  if (a.IsConstant() || b.IsConstant()) {
    Expr sum = a.IsConstant() ? b : a;
    sum.constant_ = constant;
    return sum;
  }
  std::vector<Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Expr::FromTerms(constant, std::move(terms));
}

Expr operator*(const Expr& a, const Expr& b) {
  constexpr size_t kMostTerms = 32;
  constexpr size_t kMostFactors = 8;
  if (a.IsConstant() && b.IsConstant()) {
    return WrapMultiply(a.constant_, b.constant_);
  }
  if (a == 1) return b;
  if (b == 1) return a;
  const bool expands = a.IsConstant() || b.IsConstant() ||
                       a.terms().size() * b.terms().size() <= kMostTerms;
  const auto operand = [&](const Expr& x) {
    const bool is_long = std::any_of(
        x.terms().begin(), x.terms().end(),
        [](const Term& term) { return term.factors.size() > kMostFactors; });
    if (expands && !is_long) return TermsWithConstant(x);
    return MakeAtom(Atom::Kind::kGroup, {x}, x.bounds()).terms();
  };
  const std::vector<Term> right = operand(b);
  std::vector<Term> terms;
  for (const Term& x : operand(a)) {
    for (const Term& y : right) terms.push_back(MultiplyTerms(x, y));
  }
  return Expr::FromTerms(0, std::move(terms));
}

Expr Product(const Shape& shape) {
  Expr product = 1;
  for (const Expr& size : shape) product = product * size;
  return product;
}

std::optional<std::vector<int64_t>> AsConstants(const Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Expr& size : shape) {
    if (!size.IsConstant()) return std::nullopt;
    sizes.push_back(size.constant_term());
  }
  return sizes;
}

std::string ToString(const Shape& shape) {
  std::string text = "[";
  for (const Expr& size : shape) {
    text += (text.size() > 1 ? ", " : "") + size.ToString();
  }
  return text + "]";
}

}  // namespace rnnvm::ir
