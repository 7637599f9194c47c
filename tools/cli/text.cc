#include "tools/cli/text.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_format.h"

namespace rnnvm::cli {
namespace {

// The bytes of the harmless character that `text` starts with, or 0.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (size_t k = 1; k < length; ++k) {
    if ((text[k] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[k] & 0x3f);
  }
  // Two-byte characters start after the C1 controls.
  constexpr std::array<uint32_t, 3> kSmallest = {0xa0, 0x800, 0x10000};
  const bool is_valid = code >= kSmallest[length - 2] && code <= 0x10ffff &&
                        (code < 0xd800 || code > 0xdfff);
  const bool moves_text =
      (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return is_valid && !moves_text ? length : 0;
}

}  // namespace

std::string PlainText(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length == 0) {
      absl::StrAppendFormat(&plain, "\\x%02x",
                            static_cast<unsigned char>(text[0]));
    }
    plain += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return plain;
}

std::string PlainLines(std::string_view text) {
  std::string plain;
  for (size_t end; (end = text.find('\n')) != std::string_view::npos;) {
    plain += PlainText(text.substr(0, end)) + '\n';
    text.remove_prefix(end + 1);
  }
  return plain + PlainText(text);
}

std::string WithPrefix(double value) {
  if (value < 1000) return absl::StrFormat("%.0f ", value);
  const char* prefix = "kMGT";
  for (value /= 1000; value >= 1000 && prefix[1] != '\0'; value /= 1000)
    ++prefix;
  return absl::StrFormat("%.2f %c", value, *prefix);
}

}  // namespace rnnvm::cli
