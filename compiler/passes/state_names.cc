#include "compiler/passes/state_names.h"

#include <map>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace rnnvm::passes {
namespace {

// The text after the first `open`, up to any character of `close`.
std::string TextBetween(std::string_view text, std::string_view open,
                        std::string_view close) {
  const size_t begin = text.find(open);
  if (begin == std::string_view::npos) return "";
  text.remove_prefix(begin + open.size());
  return std::string(text.substr(0, text.find_first_of(close)));
}

// PyTorch calls an ONNX node /net/net.0/Conv if it is in module net.0.
std::string ModuleOfScopes(const std::string& node) {
  const std::vector<std::string> scopes =
      absl::StrSplit(node, '/', absl::SkipEmpty());
  std::vector<std::string> path;
  for (size_t k = 0; k + 1 < scopes.size(); ++k) {
    if (!scopes[k + 1].starts_with(scopes[k] + ".")) path.push_back(scopes[k]);
  }
  return absl::StrJoin(path, ".");
}

}  // namespace
std::string OwnerOf(std::string_view source) {
  std::string quoted = TextBetween(source, "'", "'");
  if (source.starts_with("the model")) return "";
  if (source.starts_with("node ")) {
    if (quoted.starts_with('/')) return ModuleOfScopes(quoted);
    // Only ONNX capitalises its operators.
    const bool is_onnx = absl::ascii_isupper(TextBetween(source, " (", ")")[0]);
    const std::string module =
        TextBetween(source.substr(source.rfind(" (") + 1), " in ", ")");
    return is_onnx && module.empty() ? quoted : module;
  }
  if (!quoted.empty()) return quoted;
  // An amp model's layers have no names, but are such as "layer 2 (lstm)".
  const std::string words = absl::AsciiStrToLower(TextBetween(source, "", "("));
  return absl::StrReplaceAll(absl::StripAsciiWhitespace(words),
                             {{"the ", ""}, {" ", "_"}});
}

std::string StateName(std::string_view source, std::string_view role,
                      std::string_view kind) {
  std::string owner = OwnerOf(source);
  if (owner.empty()) owner = kind;
  return (owner.empty() ? "" : owner + ".") + std::string(role);
}

void NumberRepeatedStates(ir::Graph& graph) {
  std::set<std::string> taken;
  std::map<std::string, int> copies;
  for (ir::State& state : graph.states) {
    const std::string name = state.name;
    while (!taken.insert(state.name).second)
      state.name = absl::StrCat(name, "_", ++copies[name]);
  }
}

}  // namespace rnnvm::passes
