// The builder's state, which its source files share.

#ifndef RNNVM_COMPILER_IR_BUILDER_IMPL_H_
#define RNNVM_COMPILER_IR_BUILDER_IMPL_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/builder.h"

namespace rnnvm::ir {

// A tensor of sizes has at most this many elements.
inline constexpr int kMaxSymbolicElements = 256;

struct FingerprintHash {
  size_t operator()(const Fingerprint& key) const { return key.first; }
};
template <typename T>
using ByFingerprint = absl::flat_hash_map<Fingerprint, T, FingerprintHash>;

// What is assumed of one value that a loop carries.
struct Carry {
  enum class Kind : uint8_t { kInvariant, kCounter, kScalar, kTensor };

  Value initial;
  Kind kind = Kind::kInvariant;
  Expr stride;  // What a counter gains in each step.
  // For each axis of a tensor that changes size, the least size.
  std::vector<std::optional<int64_t>> least;
};

struct Builder::Impl {
  struct Scope {
    Block* block = nullptr;
    ByFingerprint<Node*> shared;
    std::set<Fingerprint> facts;
  };

  Scope& scope() { return *open.back(); }
  Node* FindShared(const Fingerprint& key) const;

  absl::Status status;
  std::string source;
  std::map<std::string, Expr> sizes;
  // An unrolled model prepares the same weights at every step.
  ByFingerprint<Values> folded;
  std::map<const Block*, Scope> scopes;
  std::vector<Scope*> open;  // Outermost first.
  int open_loops = 0;
  // How each deeply nested loop turned out last time, by its source.
  std::map<std::string, std::vector<Carry>> loop_hints;
};

// Why no tensor can have this shape; empty if one can.
std::string ShapeProblem(const Shape& shape);

// AsExprs(), for tensors small enough to compute with symbolically.
std::optional<std::vector<Expr>> SymbolicElements(Value value);

// The view that repeats `from` to the shape `to`, by NumPy's rules.
ViewSpec BroadcastSpec(const Shape& from, const Shape& to);

}  // namespace rnnvm::ir

#endif  // RNNVM_COMPILER_IR_BUILDER_IMPL_H_
