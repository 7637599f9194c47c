#include "tools/cli/zip_writer.h"

#include <zip.h>

#include <cstdint>
#include <memory>

#include "absl/status/status.h"

namespace rnnvm::cli {
namespace {

bool AddMember(zip_t* archive, const std::string& name,
               const std::string& bytes) {
  zip_source_t* source =
      zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
  const int64_t index = zip_file_add(archive, name.c_str(), source, 0);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  // A fixed date, 1980-01-01, makes equal outputs equal files.
  constexpr uint16_t kDosDate = 1 << 5 | 1;
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kDosDate, 0) == 0;
}

}  // namespace

absl::StatusOr<std::string> EncodeZip(const std::vector<ZipMember>& members) {
  // libzip writes nothing for an empty archive, which is only an end record.
  if (members.empty()) return "PK\5\6" + std::string(18, '\0');
  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> buffer(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  const absl::Status failure = absl::InternalError("cannot build the archive");
  zip_t* archive = zip_open_from_source(buffer.get(), ZIP_TRUNCATE, nullptr);
  if (archive == nullptr) return failure;
  zip_source_keep(buffer.get());
  bool added = true;
  for (const auto& [name, bytes] : members)
    added &= AddMember(archive, name, bytes);
  if (!added || zip_close(archive) != 0) {
    zip_discard(archive);
    return failure;
  }
  zip_stat_t stat;
  if (zip_source_stat(buffer.get(), &stat) != 0 ||
      zip_source_open(buffer.get()) != 0)
    return failure;
  std::string bytes(stat.size, '\0');
  if (zip_source_read(buffer.get(), bytes.data(), bytes.size()) != bytes.size())
    return failure;
  return bytes;
}

}  // namespace rnnvm::cli
