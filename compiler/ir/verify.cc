// Checks the IR, so that a faulty pass is found where it runs.

#include <algorithm>
#include <cstdlib>
#include <set>
#include <vector>

#include "compiler/ir/constants.h"
#include "compiler/ir/graph.h"

namespace rnnvm::ir {
namespace {

bool ChecksShapes() {
#ifdef NDEBUG
  return std::getenv("RNNVM_VERIFY_IR") != nullptr;
#else
  return true;
#endif
}

// Sizes that are both dynamic may be equal by a check, which runs later.
bool MayEqual(const Shape& a, const Shape& b) {
  return std::ranges::equal(
      a, b, [](const Expr& x, const Expr& y) { return NotEqual(x, y) != 1; });
}

bool HasOneType(const std::vector<Value>& values, Value like) {
  return std::ranges::all_of(values, [&](Value x) {
    return StorageType(x.dtype()) == StorageType(like.dtype());
  });
}

// Whether each value may pass to the one at its position in `to`.
bool Fit(const std::vector<Value>& from, const std::vector<Value>& to) {
  for (size_t k = 0; k < std::min(from.size(), to.size()); ++k) {
    if (!HasOneType({from[k]}, to[k]) || from[k].rank() != to[k].rank())
      return false;
  }
  return true;
}

// Applies the VM's rules, with every dynamic size at `size`.
bool FollowsRecord(const Node& node, int64_t size) {
  const auto numbers = [&](const std::vector<Expr>& exprs) {
    std::vector<int64_t> all;
    for (const Expr& x : exprs) all.push_back(x.AsConstant().value_or(size));
    return all;
  };
  const auto tensors = [&](const std::vector<Value>& values) {
    std::vector<Tensor> all;
    for (const Value x : values) {
      std::vector<int64_t> sizes = numbers(x.shape());
      // Codegen merges the rows that share a matrix.
      if (node.Is(Opcode::kMatMul) && node.operand(matmul::kB).rank() == 2 &&
          x.rank() > 2)
        sizes.erase(sizes.begin(), sizes.end() - 2);
      // Codegen widens the rows of a table of halves.
      const bool is_as_stored = x.is_constant() && !node.Is(Opcode::kGather);
      all.push_back(DenseTensor(
          nullptr, is_as_stored ? x.AsTensor().dtype : StorageType(x.dtype()),
          sizes));
      all.back().present = static_cast<bool>(x);
      all.back().constant = x.is_constant();
    }
    return all;
  };
  const std::vector<Tensor> operands =
      KernelOperands(node, tensors(node.outputs), tensors(node.inputs));
  const std::vector<int64_t> scalars = numbers(node.scalars);
  const schema::Record& record = node.record();
  return schema::FitsPattern(record.tensors,
                             static_cast<int>(operands.size())) &&
         record.has_valid_attributes(
             {node.ints, node.floats, operands.size(), UINT32_MAX}) &&
         record.has_valid_shapes({operands, scalars, node.ints, node.floats});
}

bool IsValidKernel(const Node& node) {
  // A check may tie a dynamic size to any of the fixed ones.
  std::set<int64_t> sizes = {1};
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const Value x : *values) {
      for (const Expr& size : x.shape())
        sizes.insert(size.AsConstant().value_or(1));
    }
  }
  return std::ranges::any_of(
      sizes, [&](int64_t size) { return FollowsRecord(node, size); });
}

bool HasValidShapes(const Node& node) {
  const Value out = node.outputs.empty() ? Value() : node.outputs[0];
  switch (node.op) {
    case Op::kView:
      return HasOneType(node.inputs, out) &&
             node.spec.starts.size() == node.inputs[0].rank() &&
             MayEqual(node.spec.shape(), out.shape());
    case Op::kReshape:
      return HasOneType(node.inputs, out) &&
             MayEqual({Product(node.inputs[0].shape())},
                      {Product(out.shape())});
    case Op::kConcat:
      return HasOneType(node.inputs, out) &&
             std::ranges::all_of(node.inputs, [&](Value part) {
               Shape shape = part.shape();
               if (part.rank() == out.rank())
                 shape[node.ints[0]] = out.shape()[node.ints[0]];
               return MayEqual(shape, out.shape());
             });
    case Op::kUpdate:
      return HasOneType(node.inputs, out) &&
             MayEqual(node.inputs[0].shape(), out.shape()) &&
             MayEqual(node.spec.shape(), node.inputs[1].shape());
    case Op::kKernel:
      return IsValidKernel(node);
    case Op::kReadScalar:
      return node.inputs[0].rank() == 0 &&
             node.inputs[0].dtype() == DType::kI64;
    case Op::kCheck:
      return !node.scalars.empty();
    case Op::kIf:
    case Op::kLoop:
      return std::ranges::all_of(node.blocks, [&](const Block* block) {
        return block->results.size() == node.outputs.size() &&
               block->params.size() == node.inputs.size() &&
               Fit(node.inputs, block->params) &&
               Fit(block->results,
                   node.op == Op::kIf ? node.outputs : block->params);
      });
  }
  return false;
}

// The first node that is at fault; `owner` for a block's result.
const Node* FindFault(const Block& block, const Node* owner, bool checks_shapes,
                      std::vector<bool>& defined) {
  const auto all_defined = [&](const std::vector<Value>& values) {
    return std::ranges::all_of(values, [&](Value x) {
      return x.node() == nullptr || defined[x.id()];
    });
  };
  for (const Node* node : block.nodes) {
    if (!all_defined(node->inputs) || (checks_shapes && !HasValidShapes(*node)))
      return node;
    for (const Block* inner : node->blocks) {
      if (const Node* fault = FindFault(*inner, node, checks_shapes, defined))
        return fault;
    }
    for (const Value output : node->outputs) defined[output.id()] = true;
  }
  if (!all_defined(block.results)) return owner;
  for (const Node* node : block.nodes) {
    for (const Value output : node->outputs) defined[output.id()] = false;
  }
  return nullptr;
}

}  // namespace

absl::Status Verify(const Graph& graph) {
  std::vector<bool> defined(graph.value_count());
  const Node* fault = FindFault(graph.body, nullptr, ChecksShapes(), defined);
  if (fault == nullptr) return absl::OkStatus();
  return absl::InternalError(
      fault->source +
      ": an operand is read before it is made, or does not fit. This is a bug "
      "in rnnvm: please report it with the model.");
}

}  // namespace rnnvm::ir
