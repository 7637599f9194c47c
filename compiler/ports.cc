#include "compiler/ports.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace rnnvm::compiler {

int FindPort(const std::vector<std::string>& names, const std::string& key) {
  const auto named = std::ranges::find(names, key);
  if (named != names.end()) return static_cast<int>(named - names.begin());
  int position = -1;
  return absl::SimpleAtoi(key, &position) && position >= 0 &&
                 position < std::ssize(names)
             ? position
             : -1;
}

std::optional<std::string> AmbiguityOf(const std::vector<std::string>& names,
                                       const std::string& key,
                                       const char* role) {
  const int named = FindPort(names, key);
  const int numbered = FindPort(std::vector<std::string>(names.size()), key);
  if (numbered < 0 || named == numbered) return std::nullopt;
  return absl::StrCat(
      key, " is the name of one ", role, " and the position of another. Write ",
      named, " for the first, or ", names[numbered], " for the second.");
}

absl::StatusOr<std::vector<bool>> NeededOutputs(
    const std::vector<std::string>& names, const Options& options) {
  std::vector<bool> needed(names.size(), options.keep_outputs.empty());
  std::vector<std::string> keys = options.keep_outputs;
  for (const std::string& key : keys) {
    if (const auto doubt = AmbiguityOf(names, key, "output"))
      return absl::InvalidArgumentError("--keep-output " + *doubt);
  }
  for (const std::string& pair : options.states) {
    if (const size_t equals = pair.find('='); equals != std::string::npos)
      keys.push_back(pair.substr(0, equals));
  }
  for (const std::string& key : keys) {
    if (const int position = FindPort(names, key); position >= 0)
      needed[position] = true;
  }
  return needed;
}

bool NamesInput(const Options& options, const std::string& name) {
  const auto sets = [&](const std::string& flag) {
    return flag.starts_with(name + "=");
  };
  const auto feeds = [&](const std::string& flag) {
    return flag.ends_with("=" + name);
  };
  return std::ranges::any_of(options.inputs, sets) ||
         std::ranges::any_of(options.binds, sets) ||
         std::ranges::any_of(options.states, feeds);
}

}  // namespace rnnvm::compiler
