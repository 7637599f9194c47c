#include "compiler/import/keras/hdf5_file.h"

#include "compiler/import/common/status_macros.h"

#ifdef RNNVM_WITH_HDF5

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "compiler/import/common/file.h"
#include "compiler/import/common/limits.h"
#include "platform/host/child.h"

namespace rnnvm::compiler::keras {
namespace {

// The child sends records of four strings, each after its length: the kind, a
// path, an array's shape, and the contents. A refusal or the end comes last.
using Record = std::array<std::string, 4>;
constexpr std::string_view kArrayRecord = "array";
constexpr std::string_view kTextRecord = "text";
constexpr std::string_view kRefusalRecord = "refusal";
constexpr std::string_view kEndRecord = "end";

// Deflate packs no tighter than this.
constexpr int64_t kMaxCompression = 1032;

// Runs in the child. It exits on any failure, which releases all handles.
class Hdf5Sender {
 public:
  Hdf5Sender(std::FILE* pipe, int64_t room) : pipe_(pipe), room_(room) {}

  [[noreturn]] void SendFile(const std::string& bytes) {
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    Must(H5PLset_loading_state(0));
    const hid_t access = Must(H5Pcreate(H5P_FILE_ACCESS));
    Must(H5Pset_fapl_core(access, 1 << 16, false));
    Must(H5Pset_file_image(access, const_cast<char*>(bytes.data()),
                           bytes.size()));
    // An image needs a name that no file has.
    file_ = Must(H5Fopen("/dev/null/image", H5F_ACC_RDONLY, access));
    SendAttributes(file_);
    const auto visit = [](hid_t, const char* path, const H5L_info_t* link,
                          void* self) noexcept {
      static_cast<Hdf5Sender*>(self)->SendLink(path, link->type);
      return 0;
    };
    Must(H5Lvisit(file_, H5_INDEX_NAME, H5_ITER_NATIVE, visit, this));
    Finish(kEndRecord, "");
  }

 private:
  template <typename Result>
  static Result Must(Result result) {
    if (result < 0) std::_Exit(1);
    return result;
  }

  void Send(const std::array<std::string_view, 4>& record) {
    for (const std::string_view part : record) {
      const uint64_t size = part.size();
      std::fwrite(&size, sizeof size, 1, pipe_);
      if (size > 0) std::fwrite(part.data(), 1, size, pipe_);
    }
  }

  [[noreturn]] void Finish(std::string_view kind, const std::string& message) {
    Send({kind, "", "", message});
    std::fflush(pipe_);
    std::_Exit(0);
  }

  [[noreturn]] void RefuseObject(const char* cause) {
    Finish(kRefusalRecord,
           absl::StrCat("'", path_, "' in the HDF5 file ", cause,
                        ". Save the model again with model.save()."));
  }

  // Takes room for `count` elements of `size` bytes.
  size_t Take(int64_t count, size_t size) {
    if (count < 0 || size == 0 || count > room_ / size)
      RefuseObject(
          "is larger than the file can hold, or than the limit of 2 GiB");
    room_ -= static_cast<int64_t>(count * size);
    return count * size;
  }

  void SendLink(const char* path, H5L_type_t type) {
    path_ = path;
    if (type != H5L_TYPE_HARD)
      RefuseObject("is an external or symbolic link, which is never followed");
    if (std::ranges::count(path_, '/') > kMaxNesting)
      RefuseObject("nests deeper than the limit of 100 levels");
    if (path_.starts_with("optimizer")) return;
    const hid_t object = Must(H5Oopen(file_, path, H5P_DEFAULT));
    if (H5Iget_type(object) == H5I_DATASET) SendArray(object);
    if (H5Iget_type(object) == H5I_GROUP) SendAttributes(object);
    H5Oclose(object);
  }

  void RequireOwnStorage(hid_t dataset) {
    const hid_t storage = Must(H5Dget_create_plist(dataset));
    if (H5Pget_external_count(storage) != 0 ||
        H5Pget_layout(storage) == H5D_VIRTUAL)
      RefuseObject("has external storage, which is never read");
    for (int k = 0; k < H5Pget_nfilters(storage); ++k) {
      const H5Z_filter_t filter = H5Pget_filter2(storage, k, nullptr, nullptr,
                                                 nullptr, 0, nullptr, nullptr);
      if (filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_SHUFFLE &&
          filter != H5Z_FILTER_FLETCHER32)
        RefuseObject("needs a filter plug-in, which is never loaded");
    }
    H5Pclose(storage);
  }

  void SendArray(hid_t dataset) {
    RequireOwnStorage(dataset);
    const hid_t space = Must(H5Dget_space(dataset));
    std::vector<hsize_t> shape(Must(H5Sget_simple_extent_ndims(space)));
    Must(H5Sget_simple_extent_dims(space, shape.data(), nullptr));
    const int64_t count =
        CountElements({shape.begin(), shape.end()}).value_or(-1);
    const H5T_class_t type = H5Tget_class(Must(H5Dget_type(dataset)));
    std::string floats;
    if (type == H5T_FLOAT || type == H5T_INTEGER) {
      floats.resize(Take(count, sizeof(float)));
      Must(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                   floats.data()));
    }
    const std::string_view sizes(reinterpret_cast<const char*>(shape.data()),
                                 shape.size() * sizeof(hsize_t));
    Send({kArrayRecord, path_, sizes, floats});
  }

  void SendAttributes(hid_t group) {
    const auto visit = [](hid_t owner, const char* name, const H5A_info_t*,
                          void* self) noexcept {
      const hid_t attribute = Must(H5Aopen(owner, name, H5P_DEFAULT));
      static_cast<Hdf5Sender*>(self)->SendText(attribute, name);
      return H5Aclose(attribute);
    };
    Must(H5Aiterate2(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, visit,
                     this));
  }

  void SendText(hid_t attribute, const char* name) {
    const hid_t type = Must(H5Aget_type(attribute));
    if (H5Tget_class(type) != H5T_STRING) return;
    const int64_t count = H5Sget_simple_extent_npoints(H5Aget_space(attribute));
    const bool is_variable = H5Tis_variable_str(type) > 0;
    const size_t width = is_variable ? sizeof(char*) : H5Tget_size(type);
    std::string elements(Take(count, width), '\0');
    Must(H5Aread(attribute, type, elements.data()));
    for (size_t at = 0; at < elements.size(); at += width) {
      const char* start = &elements[at];
      if (is_variable) std::memcpy(&start, &elements[at], sizeof start);
      if (start == nullptr) continue;
      const std::string_view text(start,
                                  strnlen(start, is_variable ? room_ : width));
      Take(1, sizeof(std::string) + text.size());
      Send({kTextRecord, absl::StrCat(path_, "@", name), "", text});
    }
  }

  std::FILE* pipe_;
  int64_t room_;
  hid_t file_ = -1;
  std::string path_;
};

std::optional<Record> ReadRecord(const platform::ReadFromChild& read) {
  Record record;
  for (std::string& part : record) {
    uint64_t size = 0;
    if (!read(&size, sizeof size) || size > kMaxFileBytes) return std::nullopt;
    part.resize(size);
    if (!read(part.data(), size)) return std::nullopt;
  }
  return record;
}

absl::StatusOr<Hdf5File> ReceiveHdf5(const platform::ReadFromChild& read) {
  Hdf5File file;
  while (std::optional<Record> record = ReadRecord(read)) {
    auto& [kind, path, sizes, contents] = *record;
    if (kind == kEndRecord) return file;
    if (kind == kRefusalRecord) return Invalid(contents);
    if (kind == kTextRecord) {
      file.attributes[path].push_back(std::move(contents));
      continue;
    }
    std::vector<int64_t> shape(sizes.size() / sizeof(int64_t));
    sizes.copy(reinterpret_cast<char*>(shape.data()),
               shape.size() * sizeof(int64_t));
    file.arrays[path] = {std::move(shape), std::move(contents)};
  }
  return Invalid(
      "the HDF5 file is truncated or damaged. Copy or save it again.");
}

}  // namespace

absl::StatusOr<Hdf5File> ReadHdf5(const std::string& bytes) {
  const auto size = static_cast<int64_t>(bytes.size());
  const int64_t room = std::min(kMaxFileBytes, size * kMaxCompression);
  absl::StatusOr<Hdf5File> file;
  const std::error_code error = platform::RunInChild(
      {.more_bytes = 3 * size + room + (256 << 20),
       .seconds = 3 + (size >> 21)},
      [&](std::FILE* pipe) { Hdf5Sender(pipe, room).SendFile(bytes); },
      [&](const platform::ReadFromChild& read) { file = ReceiveHdf5(read); });
  if (error)
    return Invalid("cannot start the process that reads HDF5: ",
                   error.message());
  return file;
}

}  // namespace rnnvm::compiler::keras

#else

namespace rnnvm::compiler::keras {

absl::StatusOr<Hdf5File> ReadHdf5(const std::string& /*bytes*/) {
  return Invalid(
      "this is a Keras file, but rnnvm was built without HDF5. Install "
      "libhdf5-dev, and build with -DRNNVM_WITH_HDF5=ON.");
}

}  // namespace rnnvm::compiler::keras

#endif
