#include "tools/cli/numpy_format.h"

#include <zip.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/import/common/file.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/common/zip_archive.h"

namespace rnnvm::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// NumPy's type codes, in the order of rnnvm_dtype.
constexpr std::array<std::string_view, 8> kTypeCodes = {"f4", "f2", "f8", "i8",
                                                        "i4", "u1", "b1", "i1"};

// The header is a Python dict. Returns what follows `key` up to one of `ends`,
// without an opening quote or parenthesis.
std::optional<std::string> HeaderField(std::string_view header,
                                       const std::string& key,
                                       const char* ends) {
  size_t start = header.find("'" + key + "'");
  if (start == std::string_view::npos) return std::nullopt;
  start = header.find_first_not_of(": '(", start + key.size() + 2);
  const size_t end = header.find_first_of(ends, start);
  if (end == std::string_view::npos) return std::nullopt;
  return std::string(header.substr(start, end - start));
}

void FromFortranOrder(Array& array) {
  const size_t width = rnnvm_dtype_size(array.dtype);
  std::vector<std::byte> ordered(array.bytes.size());
  for (int64_t from = 0; from < array.Count(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t size : array.shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(&ordered[to * width], &array.bytes[from * width], width);
  }
  array.bytes = std::move(ordered);
}

absl::StatusOr<Arrays> DecodeArrays(std::string bytes) {
  Arrays arrays;
  if (!compiler::ZipArchive::HasSignature(bytes)) {
    RNNVM_ASSIGN_OR_RETURN(arrays.emplace_back(), DecodeNpy(bytes));
    return arrays;
  }
  RNNVM_ASSIGN_OR_RETURN(const auto archive,
                         compiler::ZipArchive::Open(std::move(bytes)));
  for (const std::string& name : archive.names()) {
    RNNVM_ASSIGN_OR_RETURN(const std::string member, archive.Read(name));
    absl::StatusOr<Array> array = DecodeNpy(member);
    if (!array.ok())
      return Invalid("member '", name, "': ", array.status().message());
    array->name =
        name.ends_with(".npy") ? name.substr(0, name.size() - 4) : name;
    arrays.push_back(*std::move(array));
  }
  return arrays;
}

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

absl::StatusOr<Array> DecodeNpy(std::string_view bytes) {
  if (!bytes.starts_with(kMagic) || bytes.size() < 12) {
    return Invalid("this is not a NumPy file. Write it with numpy.save.");
  }
  const size_t length_bytes = bytes[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[8], length_bytes);
  bytes.remove_prefix(8 + length_bytes);
  const std::string_view header = bytes.substr(0, length);
  const auto type = HeaderField(header, "descr", "'");
  const auto order = HeaderField(header, "fortran_order", ",}");
  const auto sizes = HeaderField(header, "shape", ")");
  if (length > bytes.size() || !type || type->empty() || !order || !sizes) {
    return Invalid(
        "the header is damaged. Write the file again with numpy.save.");
  }
  bytes.remove_prefix(length);

  const auto code =
      std::find(kTypeCodes.begin(), kTypeCodes.end(), type->substr(1));
  if (code == kTypeCodes.end()) {
    return Invalid("the element type '", *type,
                   "' is not supported. Convert it with astype() to float32, "
                   "float16, float64, int64, int32, int8, uint8 or bool.");
  }
  Array array{.dtype = static_cast<rnnvm_dtype>(code - kTypeCodes.begin())};
  for (const auto word : absl::StrSplit(*sizes, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(word, &array.shape.emplace_back())) {
      return Invalid("the shape (", *sizes, ") is damaged");
    }
  }
  const size_t width = rnnvm_dtype_size(array.dtype);
  const auto count = compiler::CountElements(array.shape);
  if (!count || *count * width != bytes.size()) {
    return Invalid("it holds ", bytes.size(),
                   " bytes, which does not fit its type ", array.Type(),
                   ". The file is truncated or damaged.");
  }
  const auto elements = std::as_bytes(std::span(bytes));
  array.bytes.assign(elements.begin(), elements.end());
  if (type->starts_with('>')) {
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += width)
      std::reverse(at, at + width);
  }
  if (order->starts_with("True")) FromFortranOrder(array);
  return array;
}

std::string EncodeNpy(const Array& array) {
  constexpr size_t kPrefixBytes = 10;
  constexpr size_t kAlignment = 64;
  std::string header = absl::StrCat(
      "{'descr': '", rnnvm_dtype_size(array.dtype) == 1 ? "|" : "<",
      std::string(kTypeCodes[array.dtype]),
      "', 'fortran_order': False, 'shape': (", absl::StrJoin(array.shape, ", "),
      array.shape.size() == 1 ? "," : "", "), }");
  header.append(kAlignment - 1 - (kPrefixBytes + header.size()) % kAlignment,
                ' ');
  header += '\n';
  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff),
            static_cast<char>(header.size() >> 8)};
  bytes += header;
  bytes += std::string_view(reinterpret_cast<const char*>(array.bytes.data()),
                            array.bytes.size());
  return bytes;
}

absl::StatusOr<Arrays> ReadArrays(const std::string& path) {
  RNNVM_ASSIGN_OR_RETURN(std::string bytes, compiler::ReadFile(path));
  absl::StatusOr<Arrays> arrays = DecodeArrays(std::move(bytes));
  if (!arrays.ok()) return Invalid("'", path, "': ", arrays.status().message());
  return arrays;
}

std::vector<std::string> MemberNames(const Arrays& arrays) {
  constexpr size_t kMaxLength = 200;
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (const Array& array : arrays) {
    std::string name = array.name.substr(0, kMaxLength);
    for (char& c : name) {
      const bool is_inner_dot = c == '.' && &c != name.data();
      if (!absl::ascii_isalnum(c) && c != '-' && !is_inner_dot) c = '_';
    }
    while (name.empty() || !taken.insert(name).second)
      absl::StrAppend(&name, "_", names.size());
    names.push_back(name);
  }
  return names;
}

absl::StatusOr<std::string> EncodeNpz(const Arrays& arrays) {
  // libzip writes nothing for an empty archive, which is only an end record.
  if (arrays.empty()) return "PK\5\6" + std::string(18, '\0');
  const std::vector<std::string> names = MemberNames(arrays);
  std::vector<std::string> members;
  for (const Array& array : arrays) members.push_back(EncodeNpy(array));

  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> buffer(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  const absl::Status failure =
      absl::InternalError("cannot build the .npz archive");
  zip_t* archive = zip_open_from_source(buffer.get(), ZIP_TRUNCATE, nullptr);
  if (archive == nullptr) return failure;
  zip_source_keep(buffer.get());
  bool added = true;
  for (size_t index = 0; index < members.size(); ++index) {
    added &= AddMember(archive, names[index] + ".npy", members[index]);
  }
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
