#include "tests/runtime/frozen_files.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <span>
#include <sstream>
#include <string_view>

namespace rnnvm::frozen {
namespace {

namespace fs = std::filesystem;

constexpr char kRoot[] = RNNVM_SOURCE_DIR "/tests/compatibility";

// As NumPy writes it: version 1, in row-major order.
Array ReadNpy(const std::string& path) {
  constexpr size_t kPrefixBytes = 10;
  const std::map<std::string, rnnvm_dtype> types = {
      {"f4", RNNVM_F32},  {"f2", RNNVM_F16}, {"f8", RNNVM_F64},
      {"i8", RNNVM_I64},  {"i4", RNNVM_I32}, {"u1", RNNVM_U8},
      {"b1", RNNVM_BOOL}, {"i1", RNNVM_I8},  {"i2", RNNVM_I16}};
  const std::vector<std::byte> file = Contents(path);
  const std::string text(reinterpret_cast<const char*>(file.data()),
                         file.size());
  const size_t end = text.find('\n', kPrefixBytes) + 1;
  const std::string_view key = "'descr': '<";
  Array array = {
      {.dtype = types.at(text.substr(text.find("'descr'") + key.size(), 2))},
      {file.begin() + end, file.end()}};
  std::istringstream sizes(text.substr(text.find('(', kPrefixBytes) + 1));
  for (int64_t size = 0; sizes >> size;) {
    array.view.shape[array.view.rank++] = size;
    if (sizes.get() == ')') break;
  }
  return array;
}

}  // namespace

std::vector<std::string> FoldersWith(const std::string& file) {
  std::vector<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator(kRoot)) {
    if (entry.path().filename() == file)
      names.push_back(entry.path()
                          .parent_path()
                          .lexically_relative(kRoot)
                          .generic_string());
  }
  std::ranges::sort(names);
  return names;
}

std::string PathOf(const std::string& folder, const std::string& file) {
  return kRoot + ("/" + folder + "/" + file);
}

std::vector<std::byte> Contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

rnnvm_input Array::Whole() const {
  rnnvm_input whole = view;
  whole.data = bytes.data();
  return whole;
}

rnnvm_input Array::OfCall(int64_t call) const {
  rnnvm_input part = {bytes.data() + bytes.size() / view.shape[0] * call,
                      view.dtype, view.rank - 1};
  std::copy_n(view.shape + 1, part.rank, part.shape);
  return part;
}

std::vector<Array> ArraysOf(const std::string& folder,
                            const std::string& file) {
  std::vector<std::string> paths;
  for (const auto& entry :
       fs::directory_iterator(fs::path(RNNVM_ARRAYS_DIR) / folder / file))
    paths.push_back(entry.path().string());
  // So that arr_9 comes before arr_10.
  std::ranges::sort(paths, {}, [](const std::string& path) {
    return std::pair(path.size(), path);
  });
  std::vector<Array> arrays;
  std::ranges::transform(paths, std::back_inserter(arrays), ReadNpy);
  return arrays;
}

}  // namespace rnnvm::frozen
