#include "tools/cli/numpy_format.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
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
#include "tools/cli/sound.h"
#include "tools/cli/zip_writer.h"

namespace rnnvm::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// NumPy's type codes, in the order of rnnvm_dtype.
constexpr std::array<std::string_view, 9> kTypeCodes = {
    "f4", "f2", "f8", "i8", "i4", "u1", "b1", "i1", "i2"};

constexpr std::array<std::string_view, 3> kWidenedCodes = {"u2", "u4", "u8"};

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

// Reads unsigned integers of a width that programs never take as i64.
absl::Status Widen(Array& array, size_t width) {
  std::vector<std::byte> wide(array.bytes.size() / width * sizeof(int64_t));
  for (size_t index = 0; index < array.bytes.size() / width; ++index) {
    uint64_t bits = 0;
    std::memcpy(&bits, &array.bytes[index * width], width);
    const auto value = static_cast<int64_t>(bits);
    if (value < 0) {
      return Invalid("it holds ", bits,
                     ", which is too large for int64. Check the data.");
    }
    std::memcpy(&wide[index * sizeof value], &value, sizeof value);
  }
  array.bytes = std::move(wide);
  return absl::OkStatus();
}

// Replaces all but letters, digits, inner dots and the characters of `kept`.
std::string SafeName(const std::string& original, std::string_view kept) {
  constexpr size_t kMaxLength = 200;
  std::string name = original.substr(0, kMaxLength);
  for (char& c : name) {
    const bool is_inner_dot = c == '.' && &c != name.data();
    if (!absl::ascii_isalnum(c) && !is_inner_dot &&
        kept.find(c) == std::string_view::npos)
      c = '_';
  }
  return name;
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

  const std::string name = type->substr(1);
  const auto code = std::ranges::find(kTypeCodes, name);
  const bool widens = std::ranges::count(kWidenedCodes, name) > 0;
  if (code == kTypeCodes.end() && !widens) {
    return Invalid("the element type '", *type,
                   "' is not supported. Convert it with astype() to float32, "
                   "or another type of floats, integers or bools.");
  }
  Array array{.dtype =
                  widens ? RNNVM_I64
                         : static_cast<rnnvm_dtype>(code - kTypeCodes.begin())};
  for (const auto word : absl::StrSplit(*sizes, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(word, &array.shape.emplace_back())) {
      return Invalid("the shape (", *sizes, ") is damaged");
    }
  }
  const size_t width = name[1] - '0';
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
  if (widens) RNNVM_RETURN_IF_ERROR(Widen(array, width));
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

absl::StatusOr<Arrays> DecodeArrays(std::string bytes) {
  if (IsSound(bytes)) {
    RNNVM_ASSIGN_OR_RETURN(Array sound, DecodeSound(std::move(bytes)));
    return Arrays{std::move(sound)};
  }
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

absl::StatusOr<Arrays> ReadArrays(const std::string& path) {
  InputFiles files;
  return ReadArrays(path, files);
}

absl::StatusOr<Arrays> ReadArrays(const std::string& path, InputFiles& files) {
  RNNVM_ASSIGN_OR_RETURN(compiler::File file, files.Read(path));
  absl::StatusOr<Arrays> arrays = DecodeArrays(std::move(file.bytes));
  if (!arrays.ok()) return Invalid("'", path, "': ", arrays.status().message());
  return arrays;
}

std::vector<std::string> MemberNames(const Arrays& arrays) {
  std::vector<std::string> names;
  std::set<std::string> originals;
  for (const Array& array : arrays) originals.insert(array.name);
  std::set<std::string> taken = {""};
  for (const Array& array : arrays) {
    const auto is_free = [&](const std::string& name) {
      return !taken.contains(name) &&
             (name == array.name || !originals.contains(name));
    };
    std::string name = SafeName(array.name, "-");
    // TensorFlow's h:0 then stays as it is beside h_0.
    if (originals.contains(name)) name = SafeName(array.name, "-:");
    while (!is_free(name)) absl::StrAppend(&name, "_", names.size());
    taken.insert(name);
    names.push_back(name);
  }
  return names;
}

absl::StatusOr<std::string> EncodeNpz(const Arrays& arrays) {
  const std::vector<std::string> names = MemberNames(arrays);
  std::vector<ZipMember> members;
  for (size_t index = 0; index < arrays.size(); ++index)
    members.emplace_back(names[index] + ".npy", EncodeNpy(arrays[index]));
  return EncodeZip(members);
}

}  // namespace rnnvm::cli
