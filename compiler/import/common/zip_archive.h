// Reads a ZIP file that is in memory. Nothing is ever extracted to disk.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_ZIP_ARCHIVE_H_
#define RNNVM_COMPILER_IMPORT_COMMON_ZIP_ARCHIVE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

struct zip;

namespace rnnvm::compiler {

class ZipArchive {
 public:
  static bool HasSignature(std::string_view bytes) {
    return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
  }
  static absl::StatusOr<ZipArchive> Open(std::string bytes);

  // In the order of the archive's directory.
  const std::vector<std::string>& names() const { return names_; }
  bool Has(const std::string& name) const { return indices_.contains(name); }
  absl::StatusOr<std::string> Read(const std::string& name) const;

  // If all members lie in one folder, drops it from their names.
  void EnterRootFolder();

 private:
  std::shared_ptr<const std::string> bytes_;
  std::shared_ptr<zip> zip_;
  std::vector<std::string> names_;
  std::map<std::string, int64_t> indices_;
};

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_ZIP_ARCHIVE_H_
