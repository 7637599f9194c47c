#include "compiler/import/size_clash.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace rnnvm::compiler {
namespace {

// Each try imports the model again.
constexpr int kMostTries = 24;

// The shapes that result from giving at most one axis each changed size, with
// `shape` itself last.
std::vector<ir::Shape> Variants(const ir::Graph& graph,
                                const ir::Shape& shape) {
  std::vector<ir::Shape> variants = {shape};
  for (const ir::ChangedSize& size : graph.changed_sizes) {
    std::vector<ir::Shape> next;
    for (const ir::Shape& variant : variants) {
      const bool has_it = std::ranges::count(variant, size.symbol) > 0;
      for (size_t axis = 0;
           axis < shape.size() && !has_it && next.size() < kMostTries; ++axis) {
        if (variant[axis] == size.exported)
          next.emplace_back(variant)[axis] = size.symbol;
      }
      next.push_back(variant);
    }
    variants = std::move(next);
  }
  return variants;
}

std::string InputFlag(const ir::Port& input, const ir::Shape& shape) {
  return absl::StrCat(
      input.name, "=",
      absl::StrJoin(shape, ",",
                    [](std::string* text, const ir::Expr& size) {
                      text->append(size.ToString());
                    }),
      input.dtype == DType::kF32 ? "" : absl::StrCat(":", NameOf(input.dtype)));
}

}  // namespace

std::optional<std::string> ExplainSizeClash(
    const ir::Graph& graph, Options options,
    const std::function<bool(const Options&)>& imports) {
  for (int attempt = 0; attempt < kMostTries; ++attempt) {
    // Inputs of one shape, such as h and c, change alike.
    std::map<std::string, ir::Shape> chosen;
    std::string names;
    std::string flags;
    size_t rest = attempt;
    options.inputs.clear();
    for (const ir::Port& input : graph.inputs) {
      if (!input.value) continue;
      const auto [entry, is_new] =
          chosen.try_emplace(ToString(input.value.shape()));
      if (is_new) {
        const std::vector<ir::Shape> variants =
            Variants(graph, input.value.shape());
        entry->second = variants[rest % variants.size()];
        rest /= variants.size();
      }
      options.inputs.push_back(InputFlag(input, entry->second));
      if (entry->second == input.value.shape()) continue;
      absl::StrAppend(&names, names.empty() ? "" : ", ", "'", input.name,
                      "' is ", ToString(input.value.shape()));
      absl::StrAppend(&flags, " --input ", options.inputs.back());
    }
    if (rest > 0 || names.empty()) break;
    if (imports(options))
      return absl::StrCat(
          "a size that --input changes is shared with another input, which "
          "still has the exported one: ",
          names, ". Give it too, with", flags);
  }
  return std::nullopt;
}

}  // namespace rnnvm::compiler
