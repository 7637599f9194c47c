#include "wav.h"

#include <cstdint>
#include <fstream>
#include <sstream>
#include <string_view>

namespace {

uint32_t Number(std::string_view bytes, size_t at, size_t size) {
  uint32_t value = 0;
  for (size_t k = size; k-- > 0;)
    value = value << 8 | static_cast<uint8_t>(bytes[at + k]);
  return value;
}

}  // namespace

std::optional<std::vector<float>> ReadWav(const std::string& path, int rate) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string_view file = contents.view();
  if (file.size() < 12 || !file.starts_with("RIFF") ||
      file.substr(8, 4) != "WAVE") {
    return std::nullopt;
  }
  bool has_format = false;
  for (size_t at = 12; at + 8 <= file.size();) {
    const std::string_view name = file.substr(at, 4);
    const std::string_view chunk = file.substr(at + 8, Number(file, at + 4, 4));
    at += 8 + chunk.size() + chunk.size() % 2;
    if (name == "fmt " && chunk.size() >= 16) {
      has_format = Number(chunk, 0, 2) == 1 && Number(chunk, 2, 2) == 1 &&
                   Number(chunk, 4, 4) == rate && Number(chunk, 14, 2) == 16;
    }
    if (name != "data" || !has_format) continue;
    std::vector<float> samples(chunk.size() / 2);
    for (size_t k = 0; k < samples.size(); ++k) {
      samples[k] = static_cast<int16_t>(Number(chunk, 2 * k, 2)) / 32768.0F;
    }
    return samples;
  }
  return std::nullopt;
}
