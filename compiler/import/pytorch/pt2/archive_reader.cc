#include "compiler/import/pytorch/pt2/program.h"

#include <cstddef>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/pytorch/eval/pickle.h"

namespace rnnvm::compiler::torch::exported {
namespace {

// Up to torch 2.8, tensors are in a nested torch.save archive.
absl::Status ReadNested(const ZipArchive& archive, const std::string& member,
                        StoredTensors& tensors) {
  if (!archive.Has(member)) return absl::OkStatus();
  RNNVM_ASSIGN_OR_RETURN(std::string bytes, archive.Read(member));
  if (bytes.empty()) return absl::OkStatus();
  RNNVM_ASSIGN_OR_RETURN(ZipArchive nested, ZipArchive::Open(std::move(bytes)));
  nested.EnterRootFolder();
  RNNVM_ASSIGN_OR_RETURN(const Pickle pickle, ReadPickle(nested, "data"));
  const std::vector<const Pickled*>& items = pickle.root->items;
  for (size_t index = 0; index + 1 < items.size(); index += 2) {
    if (items[index + 1]->kind == Pickled::Kind::kTensor)
      tensors[items[index]->text] = items[index + 1]->tensor;
  }
  return absl::OkStatus();
}

// Later, each storage is a member, and a JSON file describes the tensors.
absl::Status ReadIndexed(const ZipArchive& archive, const std::string& folder,
                         const std::string& index, StoredTensors& tensors) {
  if (!archive.Has(folder + index)) return absl::OkStatus();
  RNNVM_ASSIGN_OR_RETURN(const std::string json, archive.Read(folder + index));
  RNNVM_ASSIGN_OR_RETURN(auto entries, DecodeTensorIndex(json));
  std::map<std::string, std::shared_ptr<const std::string>> storages;
  for (auto& [name, entry] : entries) {
    if (!storages.contains(entry.member)) {
      RNNVM_ASSIGN_OR_RETURN(std::string bytes,
                             archive.Read(folder + entry.member));
      storages[entry.member] =
          std::make_shared<const std::string>(std::move(bytes));
    }
    entry.tensor.storage = storages[entry.member];
    tensors[name] = std::move(entry.tensor);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> FindModelName(const ZipArchive& archive) {
  constexpr std::string_view kFolder = "models/";
  constexpr std::string_view kExtension = ".json";
  std::vector<std::string> names;
  for (const std::string& member : archive.names()) {
    if (member.starts_with(kFolder) && member.ends_with(kExtension)) {
      names.push_back(member.substr(
          kFolder.size(), member.size() - kFolder.size() - kExtension.size()));
    }
  }
  if (names.size() == 1) return names[0];
  return Invalid("the archive holds ", names.size(),
                 " exported programs, but must hold one. Write it with "
                 "torch.export.save(program, 'model.pt2').");
}

}  // namespace

absl::StatusOr<Contents> ReadContents(const ZipArchive& archive) {
  Contents contents;
  std::string graph_member = "serialized_exported_program.json";
  if (archive.Has(graph_member)) {
    for (const char* member :
         {"serialized_state_dict.pt", "serialized_constants.pt"}) {
      RNNVM_RETURN_IF_ERROR(ReadNested(archive, member, contents.tensors));
    }
  } else {
    RNNVM_ASSIGN_OR_RETURN(const std::string name, FindModelName(archive));
    graph_member = absl::StrCat("models/", name, ".json");
    for (const char* kind : {"weights", "constants"}) {
      const std::string folder = absl::StrCat("data/", kind, "/");
      RNNVM_RETURN_IF_ERROR(
          ReadNested(archive, folder + name + ".pt", contents.tensors));
      RNNVM_RETURN_IF_ERROR(ReadIndexed(
          archive, folder, absl::StrCat(name, "_", kind, "_config.json"),
          contents.tensors));
    }
  }
  RNNVM_ASSIGN_OR_RETURN(const std::string json, archive.Read(graph_member));
  RNNVM_ASSIGN_OR_RETURN(contents.program, DecodeProgram(json));
  return contents;
}

}  // namespace rnnvm::compiler::torch::exported
