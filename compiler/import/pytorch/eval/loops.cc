#include "compiler/import/pytorch/eval/control_flow.h"

#include <string>
#include <utility>

#include "compiler/import/pytorch/eval/rolled_loop.h"

namespace rnnvm::compiler::torch {
namespace {

// Up to this many steps, a loop is more likely over layers than over time.
constexpr int64_t kAlwaysUnrolledSteps = 4;
// The limit on the product of the counts of nested short loops.
constexpr int64_t kMostUnrolledSteps = 256;
constexpr int64_t kMaxPeeledSteps = 1;

void UnrollStep(Heap& heap, const PythonLoop& loop, const Expr& step) {
  for (auto& [slot, content] : heap.Isolate([&] { loop.body(step); })) {
    // The body's own variables end with it.
    if (!heap.Get(slot).Is<Undefined>()) heap.Set(slot, std::move(content));
  }
}

// The last part of a split may be shorter, so it gets a step of its own.
bool TryPeelLastStep(Heap& heap, const PythonLoop& loop) {
  if (!loop.count || !heap.uneven_lengths.contains(loop.count->fingerprint()))
    return false;
  const Expr last = *loop.count - 1;
  PythonLoop whole_parts = loop;
  whole_parts.count = last;
  if (!RolledLoop(heap, whole_parts, 0).TryEmit()) return false;
  Branch(
      heap, loop.condition(), [&] { UnrollStep(heap, loop, last); }, [] {});
  return true;
}

}  // namespace

void Repeat(Heap& heap, const PythonLoop& loop) {
  if (TryPeelLastStep(heap, loop)) return;
  Builder& b = heap.b;
  const std::string source = b.source();
  const int64_t count =
      loop.count.value_or(kOpenEnd).AsConstant().value_or(kOpenEnd);
  const int64_t enclosing = heap.unrolled_steps;
  const bool is_short =
      count <= kAlwaysUnrolledSteps &&
      std::max<int64_t>(count, 0) * enclosing <= kMostUnrolledSteps;
  for (int64_t step = 0; heap.Spend(); ++step) {
    b.SetSource(source);
    const Expr runs =
        And(loop.condition(), loop.count ? Less(step, *loop.count) : 1);
    const std::optional<bool> known = b.Decide(runs);
    if (known == false) return;
    if (!known || (!is_short && step <= kMaxPeeledSteps)) {
      RolledLoop rolled(heap, loop, step);
      if (rolled.TryEmit()) return;
      if (!known && step >= kMaxPeeledSteps) return rolled.Refuse();
      b.Check(runs, "this loop must run at least once");
    }
    heap.unrolled_steps = is_short ? enclosing * count : enclosing;
    UnrollStep(heap, loop, step);
    heap.unrolled_steps = enclosing;
  }
}

}  // namespace rnnvm::compiler::torch
