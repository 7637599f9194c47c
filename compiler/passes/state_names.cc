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

// The module or layer that a source names, or else its function or operator.
std::string OwnerOf(std::string_view source) {
  std::string quoted = TextBetween(source, "'", "'");
  std::string owner = TextBetween(source, " (", " .,)");
  if (source.starts_with("node ")) {
    for (const std::string& path :
         {TextBetween(source, " in ", ")"), ModuleOfScopes(quoted)}) {
      if (!path.empty()) return path;
    }
    if (!quoted.empty() && !quoted.starts_with('/')) return quoted;
  } else if (!quoted.empty()) {
    return quoted;
  } else if (source.find(" in (") != std::string_view::npos) {
    owner = TextBetween(source, " in (", ",)");
  } else if (!source.starts_with("the model")) {
    owner = absl::StrReplaceAll(TextBetween(source, "", "("), {{"the ", ""}});
    absl::StripTrailingAsciiWhitespace(&owner);
  }
  return absl::StrReplaceAll(absl::AsciiStrToLower(owner), {{" ", "_"}});
}

}  // namespace

std::string StateName(std::string_view source, std::string_view role) {
  const std::string owner = OwnerOf(source);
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
