// The interface between an importer and the rest of the compiler.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_IMPORTER_H_
#define RNNVM_COMPILER_IMPORT_COMMON_IMPORTER_H_

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "compiler/import/common/file.h"
#include "compiler/import/common/zip_archive.h"
#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace rnnvm::compiler {

struct ModelFile : File {
  // If the file is a ZIP archive: its members, without their root folder.
  std::optional<ZipArchive> archive;
};

// One row of docs/operators.md.
struct OperatorFamily {
  const char* title;
  std::vector<std::string> operators;
};

struct Importer {
  const char* name;
  // Null for the one importer that takes the files that no other recognises.
  bool (*recognizes)(const ModelFile&);
  // Fills the empty graph, and makes its inputs with AddInputs().
  absl::Status (*import)(const ModelFile&, const Options&, ir::Graph&);
  // Its section of docs/operators.md.
  const char* introduction;
  const std::vector<OperatorFamily>& (*families)();
};

// The lowering that calls `function(context, arguments...)`.
template <typename Callable, typename... Arguments>
auto With(Callable function, Arguments... arguments) {
  return [=](auto& context) { return function(context, arguments...); };
}

// An importer's lowerings by operator name. Each family adds its own.
template <typename Lowering>
struct OperatorSet {
  using Table = std::map<std::string, Lowering>;

  OperatorSet(
      std::initializer_list<std::pair<const char*, void (*)(Table&)>> adders) {
    for (const auto& [title, add] : adders) {
      Table own;
      add(own);
      families.push_back({title});
      for (auto& [name, lowering] : own) {
        families.back().operators.push_back(name);
        table[name] = std::move(lowering);
      }
    }
  }

  Table table;
  std::vector<OperatorFamily> families;
};

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_IMPORTER_H_
