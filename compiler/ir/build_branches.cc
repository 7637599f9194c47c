// Builder: branches.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/builder_impl.h"

namespace rnnvm::ir {
namespace {

// Builds the If node that merges the results of two arms.
class Merger {
 public:
  Merger(Builder& builder, Expr condition, Block& then_block, Block& else_block)
      : builder_(builder),
        condition_(std::move(condition)),
        node_{.op = Op::kIf,
              .scalars = {condition_},
              .blocks = {&then_block, &else_block}} {}

  // Null if the result is an output of the node.
  Value Add(Value a, Value b) {
    if (a == b) return a;
    const auto a_elements = SymbolicElements(a);
    const auto b_elements = SymbolicElements(b);
    const auto sizes = AsConstants(a.shape());
    if (a_elements && b_elements && sizes && a.shape() == b.shape()) {
      return builder_.FromExprs(*sizes, Merge(*a_elements, *b_elements),
                                a.dtype());
    }
    node_.blocks[0]->results.push_back(a);
    node_.blocks[1]->results.push_back(b);
    types_.push_back({a.dtype(), Merge(a.shape(), b.shape())});
    return {};
  }

  Values Finish() { return builder_.Emit(std::move(node_), types_); }

 private:
  bool IsLocal(const Expr& x, const Block& block) const {
    return !x.KnownAtBind() &&
           std::ranges::any_of(block.nodes, [&](const Node* node) {
             return std::ranges::any_of(node->defines, [&](const Expr& symbol) {
               return x.Uses(symbol);
             });
           });
  }

  std::vector<Expr> Merge(const std::vector<Expr>& a,
                          const std::vector<Expr>& b) {
    std::vector<Expr> merged;
    for (size_t k = 0; k < a.size(); ++k) {
      merged.push_back(Select(condition_, a[k], b[k]));
      if (!IsLocal(a[k], *node_.blocks[0]) &&
          !IsLocal(b[k], *node_.blocks[1])) {
        continue;
      }
      merged.back() = builder_.graph().NewSymbol("n", merged.back().bounds());
      node_.defines.push_back(merged.back());
      node_.blocks[0]->scalar_results.push_back(a[k]);
      node_.blocks[1]->scalar_results.push_back(b[k]);
    }
    return merged;
  }

  Builder& builder_;
  Expr condition_;
  Node node_;
  std::vector<Builder::TensorType> types_;
};

}  // namespace

Arm Builder::BuildArm(const Expr& condition,
                      const std::function<void()>& body) {
  Arm arm = {graph_.NewBlock()};
  ExtendArm(arm, [&] {
    Assume(condition);
    body();
  });
  return arm;
}

void Builder::ExtendArm(Arm& arm, const std::function<void()>& body) {
  if (!ok() || !arm.failure.ok()) return;
  const std::string outer_source = source();
  InBlock(*arm.block, body);
  SetSource(outer_source);
  if (absl::IsInvalidArgument(status())) std::swap(arm.failure, impl_->status);
}

void Builder::Inline(const Arm& arm) {
  const Impl::Scope& kept = impl_->scopes[arm.block];
  Impl::Scope& scope = impl_->scope();
  scope.block->nodes.insert(scope.block->nodes.end(), arm.block->nodes.begin(),
                            arm.block->nodes.end());
  scope.shared.insert(kept.shared.begin(), kept.shared.end());
  scope.facts.insert(kept.facts.begin(), kept.facts.end());
}

Values Builder::Join(const Expr& condition, const Arm& then_arm,
                     const Values& then_values, const Arm& else_arm,
                     const Values& else_values) {
  const bool then_works = then_arm.failure.ok();
  if (!then_works && !else_arm.failure.ok())
    impl_->status.Update(then_arm.failure);
  Values results = then_works ? then_values : else_values;
  if (!ok()) return Values(results.size());
  if (!then_works || !else_arm.failure.ok()) {
    const Arm& failed = then_works ? else_arm : then_arm;
    // The arm's error already names its source.
    const std::string outer_source = std::exchange(impl_->source, "");
    Check(then_works ? condition : Not(condition),
          std::string(failed.failure.message()));
    SetSource(outer_source);
    Inline(then_works ? then_arm : else_arm);
    return results;
  }
  if (then_values.size() != else_values.size()) {
    Refuse("the two branches give different numbers of results.");
  }
  Merger merger(*this, NotEqual(condition, 0), *then_arm.block,
                *else_arm.block);
  for (size_t k = 0;
       k < results.size() && Require(then_values) && Require(else_values);
       ++k) {
    const Value a = then_values[k];
    const Value b = else_values[k];
    if (a.rank() == b.rank() &&
        StorageType(a.dtype()) == StorageType(b.dtype())) {
      results[k] = merger.Add(a, b);
      continue;
    }
    Refuse(absl::StrCat("one branch gives ", TypeText(a), " and the other ",
                        TypeText(b),
                        ", but types and ranks must be known when compiling. "
                        "Settle the condition ",
                        condition.ToString(),
                        ": fix the input sizes with --input NAME=DIMS, or "
                        "a scalar input with --bind NAME=VALUE."));
  }
  const Values outputs = merger.Finish();
  if (!ok()) return Values(results.size());
  auto next = outputs.begin();
  for (Value& result : results) {
    if (!result) result = *next++;
  }
  return results;
}

Values Builder::If(const Expr& condition,
                   const std::function<Values()>& then_body,
                   const std::function<Values()>& else_body) {
  if (const std::optional<bool> known = Decide(condition)) {
    return *known ? then_body() : else_body();
  }
  Values then_values;
  Values else_values;
  const Arm then_arm = BuildArm(condition, [&] { then_values = then_body(); });
  const Arm else_arm =
      BuildArm(Not(condition), [&] { else_values = else_body(); });
  return Join(condition, then_arm, then_values, else_arm, else_values);
}

}  // namespace rnnvm::ir
