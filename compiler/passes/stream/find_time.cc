#include "compiler/passes/stream/find_time.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace rnnvm::passes::stream {
namespace {

bool Uses(const Shape& shape, const Expr& size) {
  return std::ranges::any_of(shape,
                             [&](const Expr& x) { return x.Uses(size); });
}

// Whether some tensor has an axis for each size, as attention's scores have for
// the frames and for the memory.
bool ArePaired(const ir::Graph& graph, const Expr& a, const Expr& b) {
  const auto has_both = [&](Value x) {
    return Uses(x.shape(), a) && Uses(x.shape(), b);
  };
  bool paired = false;
  for (const Node* node : graph.body.nodes) {
    paired |= std::ranges::any_of(node->outputs, has_both);
    if (node->op != Op::kLoop || !node->scalars[0].Uses(a)) continue;
    ForEachUse(
        *node, [&](Value x) { paired |= Uses(x.shape(), b); },
        [](const Expr&) {});
  }
  return paired;
}

// Whether the model requires some relation between the two sizes.
bool AreRelated(const ir::Graph& graph, const Expr& a, const Expr& b) {
  return std::ranges::any_of(graph.body.nodes, [&](const Node* node) {
    return node->op == Op::kCheck && node->scalars[0].Uses(a) &&
           node->scalars[0].Uses(b);
  });
}

bool IsNamedBatch(const Expr& size) {
  const std::string name = size.ToString();
  return absl::EqualsIgnoreCase(name, "B") ||
         absl::StartsWithIgnoreCase(name, "batch");
}

}  // namespace

std::optional<Time> FindTime(const ir::Graph& graph, bool trust_input) {
  std::vector<Expr> sizes;
  for (const ir::Port& input : graph.inputs) {
    for (const Expr& size : input.value.shape()) {
      // A loop may also run across the batch, as cumprod(0) does.
      if (!size.IsConstant() && !IsNamedBatch(size) &&
          std::ranges::count(sizes, size) == 0)
        sizes.push_back(size);
    }
  }
  Shape stepped;
  Shape slid;
  for (const Node* node : graph.body.nodes) {
    if (node->Is(Opcode::kRecurrence))
      stepped.push_back(node->inputs[recurrence::kX].dim(0));
    if (node->op == Op::kLoop) stepped.push_back(node->scalars[0]);
    if (node->Is(Opcode::kConv) || node->Is(Opcode::kConvTranspose))
      slid.push_back(node->inputs[0].dim(2) * node->inputs[0].dim(3));
  }
  for (const Shape* lengths : {&stepped, &slid}) {
    for (const Expr& length : *lengths) {
      for (const Expr& size : sizes) {
        if (length.Uses(size)) return Time{size};
      }
    }
  }
  const bool runs_elsewhere =
      !stepped.empty() ||
      std::ranges::any_of(graph.body.nodes, [](const Node* node) {
        return node->Is(Opcode::kConv);
      });
  if ((runs_elsewhere && !trust_input) || sizes.size() != 1)
    return std::nullopt;
  return Time{sizes[0], /*is_guess=*/true};
}

absl::Status ClassifyInputs(const ir::Graph& graph, const Expr& time,
                            bool trust_input) {
  const std::string length = time.ToString();
  for (const ir::Port& input : graph.inputs) {
    const auto refuse = [&](const auto&... cause) {
      return absl::InvalidArgumentError(absl::StrCat(
          "input '", input.name, "' of shape ", ToString(input.value.shape()),
          ": cannot stream, because ", cause...));
    };
    const Shape& shape = input.value.shape();
    const auto time_axes = std::ranges::count(shape, time);
    if (time_axes > 1) {
      return refuse("it has several axes of length ", length,
                    ". Compile without --stream, or give those that are not "
                    "time another name with --input.");
    }
    for (const Expr& size : shape) {
      const auto is_beside_time = [&](const ir::Port& port) {
        return Uses(port.value.shape(), time) && Uses(port.value.shape(), size);
      };
      if (size.IsConstant() ||
          std::ranges::any_of(graph.inputs, is_beside_time))
        continue;
      const auto remedy = absl::StrCat(
          "If it is a sequence too, call that size ", length, " with --input.");
      if (AreRelated(graph, time, size)) {
        return refuse("its size ", size.ToString(), " is tied to the length ",
                      length, ". ", remedy);
      }
      if (!trust_input && !ArePaired(graph, time, size)) {
        return refuse(
            "nothing shows whether it comes in pieces along its size ",
            size.ToString(), ". ", remedy,
            " If each call gets all of it, add --trust-input.");
      }
    }
  }
  return absl::OkStatus();
}

absl::Status RefuseBatchAsTime(const ir::Graph& graph, const Expr& time) {
  for (const ir::Port& input : graph.inputs) {
    const Value x = input.value;
    if (x.rank() < 3 || x.dim(0) != time || x.dim(1) == 1) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("input '", input.name, "' of shape ", ToString(x.shape()),
                     ": cannot stream, because nothing runs along its size ",
                     time.ToString(),
                     ", which may be the batch. Name the length with --input, "
                     "as in --input 1,T,40. If ",
                     time.ToString(), " is the length, add --trust-input."));
  }
  return absl::OkStatus();
}

}  // namespace rnnvm::passes::stream
