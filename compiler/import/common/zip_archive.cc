#include "compiler/import/common/zip_archive.h"

#include <zip.h>

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/import/common/file.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler {
namespace {

uint64_t MemberSize(zip_t* archive, int64_t index) {
  zip_stat_t status;
  return zip_stat_index(archive, index, 0, &status) == 0 ? status.size : 0;
}

}  // namespace

absl::StatusOr<ZipArchive> ZipArchive::Open(std::string bytes) {
  ZipArchive archive;
  archive.bytes_ = std::make_shared<const std::string>(std::move(bytes));
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_buffer_create(
      archive.bytes_->data(), archive.bytes_->size(), 0, &error);
  zip_t* opened =
      source ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (opened == nullptr) {
    zip_source_free(source);
    return Invalid("the ZIP archive is truncated or damaged (", cause,
                   "). Copy or save it again.");
  }
  archive.zip_.reset(opened, zip_discard);
  uint64_t room = kMaxFileBytes;
  for (int64_t index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    const uint64_t size = MemberSize(opened, index);
    if (size > room) {
      return Invalid(
          "the ZIP archive unpacks to more than the limit of 2 GiB. "
          "Use a smaller file.");
    }
    room -= size;
    const char* name = zip_get_name(opened, index, ZIP_FL_ENC_RAW);
    if (name == nullptr || std::string_view(name).ends_with('/')) continue;
    if (!archive.indices_.emplace(name, index).second) {
      return Invalid("the ZIP archive has two members named '", name, "'");
    }
    archive.names_.emplace_back(name);
  }
  return archive;
}

absl::StatusOr<std::string> ZipArchive::Read(const std::string& name) const {
  const auto found = indices_.find(name);
  if (found == indices_.end()) {
    return Invalid("the archive's member '", name,
                   "' is missing. Save the file again.");
  }
  const auto damaged = [&](const char* cause) {
    return Invalid("the archive's member '", name, "' is damaged (", cause,
                   "). Copy or save the file again.");
  };
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(zip_.get(), found->second, 0), zip_fclose);
  if (!file) return damaged(zip_strerror(zip_.get()));
  // The declared size may be a lie, so beyond the archive's own size memory
  // grows only as data arrives.
  const uint64_t declared = MemberSize(zip_.get(), found->second);
  std::string bytes;
  bytes.reserve(std::min<uint64_t>(declared, bytes_->size()));
  std::array<char, 1 << 16> block;
  while (true) {
    const int64_t count = zip_fread(file.get(), block.data(), block.size());
    if (count < 0) return damaged(zip_file_strerror(file.get()));
    if (count == 0) return bytes;
    bytes.append(block.data(), count);
    if (bytes.size() > declared) return damaged("longer than it says");
  }
}

void ZipArchive::EnterRootFolder() {
  if (names_.empty()) return;
  const std::string root = names_[0].substr(0, names_[0].find('/') + 1);
  for (const std::string& name : names_) {
    if (!name.starts_with(root)) return;
  }
  std::map<std::string, int64_t> indices;
  for (std::string& name : names_) {
    const int64_t index = indices_[name];
    name.erase(0, root.size());
    indices[name] = index;
  }
  indices_ = std::move(indices);
}

}  // namespace rnnvm::compiler
