#include "compiler/import/pytorch/pt2/scans.h"

#include <cstddef>
#include <span>
#include <vector>

#include "compiler/import/common/shape_ops.h"
#include "compiler/import/pytorch/ops/complex.h"

namespace rnnvm::compiler::torch::exported {
namespace {

// A complex tensor has two parts, and a real one has one.
Values PartsOf(Heap& heap, std::span<const Object> tensors) {
  Values parts;
  for (const Object& tensor : tensors) {
    const ComplexValue z = ToComplex(heap, tensor);
    parts.push_back(z.real);
    if (tensor.Is<Complex>()) parts.push_back(z.imaginary);
  }
  return parts;
}

Objects FromParts(Heap& heap, const Objects& like, const Values& parts) {
  Objects tensors;
  size_t next = 0;
  const auto take = [&] {
    return next < parts.size() ? parts[next++] : Value();
  };
  for (const Object& tensor : like) {
    const Value real = take();
    tensors.push_back(
        FromComplex(heap, {real, tensor.Is<Complex>() ? take() : Value()}));
  }
  return tensors;
}

template <typename List>
List Followed(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Objects Scan(Heap& heap, const Objects& initial, const Objects& sequences,
             const Combine& combine) {
  Builder& b = heap.b;
  const Values wholes = PartsOf(heap, sequences);
  if (wholes.empty()) b.Refuse("there is nothing to scan over.");
  for (const Value whole : wholes) {
    b.Axis(0, whole.rank());
    b.CheckEqual(whole.dim(0), wholes[0].dim(0), "the length of a sequence");
  }
  if (!b.ok()) return {};
  Objects results;
  const auto step = [&](const Expr& t, Values operands) {
    for (const Value whole : wholes) {
      // Not Select, whose check would fail while compiling a scan of no steps.
      ir::ViewSpec row = ir::ViewSpec::Identity(whole.shape());
      row.starts[0] = t;
      row.axes.erase(row.axes.begin());
      operands.push_back(b.View(whole, row));
    }
    ir::LoopStep next;
    heap.Isolate([&] {
      results =
          combine(FromParts(heap, Followed(initial, sequences), operands));
      if (results.size() < initial.size()) return;
      next.carried = PartsOf(heap, std::span(results).first(initial.size()));
      next.stacked = PartsOf(heap, std::span(results).subspan(initial.size()));
    });
    return next;
  };
  const ir::LoopResult loop =
      b.Loop(wholes[0].dim(0), 1, PartsOf(heap, initial), step);
  if (!b.ok()) return {};
  return FromParts(heap, results, Followed(loop.carried, loop.stacked));
}

// There is no initial value, so a flag tells the first step to pass its row on.
// Unlike a test of the counter, that also holds for a stream.
Objects AssociativeScan(Heap& heap, const Objects& sequences,
                        const Combine& combine) {
  Builder& b = heap.b;
  const size_t count = sequences.size();
  Values zeros;
  for (const Value whole : PartsOf(heap, sequences))
    zeros.push_back(b.Full(SubShape(whole.shape(), 1), 0, whole.dtype()));
  const Objects totals = FromParts(heap, sequences, zeros);
  const auto step = [&](const Objects& operands) {
    // The running results, a flag for each of their elements, and the rows.
    const auto group = [&](size_t k) {
      return Objects(operands.begin() + k * count,
                     operands.begin() + (k + 1) * count);
    };
    Values next = PartsOf(heap, combine(Followed(group(0), group(2))));
    Values flags = PartsOf(heap, group(1));
    const Values rows = PartsOf(heap, group(2));
    next.resize(rows.size());
    for (size_t k = 0; k < rows.size(); ++k) {
      next[k] = b.Where(b.Cast(flags[k], DType::kBool), next[k], rows[k]);
      flags[k] = b.Full(flags[k].shape(), 1, flags[k].dtype());
    }
    const Objects running = FromParts(heap, sequences, next);
    return Followed(Followed(running, FromParts(heap, sequences, flags)),
                    running);
  };
  const Objects all = Scan(heap, Followed(totals, totals), sequences, step);
  return b.ok() ? Objects(all.begin() + 2 * count, all.end()) : Objects();
}

}  // namespace rnnvm::compiler::torch::exported
