#include "tools/cli/sound.h"

#include <sndfile.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "compiler/import/common/status_macros.h"
#include "tools/cli/runner.h"

namespace rnnvm::cli {
namespace {

constexpr double kFullScale = 32768;  // Of i16.

// Lets libsndfile work in memory, so that pipes serve as well as files.
struct MemoryFile {
  static MemoryFile& Of(void* erased) {
    return *static_cast<MemoryFile*>(erased);
  }

  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> Open(int mode, SF_INFO& info) {
    SF_VIRTUAL_IO io = {
        .get_filelen = [](void* file) -> sf_count_t {
          return std::ssize(Of(file).bytes);
        },
        .seek = [](sf_count_t offset, int whence,
                   void* file) { return Of(file).Seek(offset, whence); },
        .read = [](void* to, sf_count_t count,
                   void* file) { return Of(file).Read(to, count); },
        .write = [](const void* from, sf_count_t count,
                    void* file) { return Of(file).Write(from, count); },
        .tell = [](void* file) { return Of(file).position; }};
    return {sf_open_virtual(&io, mode, &info, this), sf_close};
  }

  sf_count_t Seek(sf_count_t offset, int whence) {
    const sf_count_t origin = whence == SEEK_SET   ? 0
                              : whence == SEEK_CUR ? position
                                                   : std::ssize(bytes);
    if (offset < -origin || offset > INT64_MAX - origin) return -1;
    return position = origin + offset;
  }

  sf_count_t Read(void* to, sf_count_t count) {
    count = std::min(count, std::ssize(bytes) - position);
    if (count <= 0) return 0;
    position += static_cast<sf_count_t>(
        bytes.copy(static_cast<char*>(to), count, position));
    return count;
  }

  sf_count_t Write(const void* from, sf_count_t count) {
    bytes.resize(std::max(std::ssize(bytes), position + count));
    std::memcpy(&bytes[position], from, count);
    position += count;
    return count;
  }

  std::string bytes;
  sf_count_t position = 0;
};

// The last dynamic axis that is not the batch, or else the longest.
int GuessTimeAxis(const rnnvm_tensor_info& input) {
  for (int axis = input.rank - 1; axis >= 0; --axis) {
    const char* name = input.size_names[axis];
    if (input.shape[axis] < 0 && !absl::EqualsIgnoreCase(name, "B") &&
        !absl::StartsWithIgnoreCase(name, "batch"))
      return axis;
  }
  return static_cast<int>(
      std::max_element(input.shape, input.shape + input.rank) - input.shape);
}

// Where a sample lies in an array that has only frames and channels.
int64_t IndexOf(const Array& array, int64_t frame, int64_t channel) {
  int64_t inner = 1;
  for (size_t axis = array.time_axis + 1; axis < array.shape.size(); ++axis)
    inner *= array.shape[axis];
  return inner > 1 ? frame * inner + channel : channel * array.length() + frame;
}

}  // namespace

bool IsSound(std::string_view bytes) {
  return bytes.starts_with("RIFF") || bytes.starts_with("RF64") ||
         bytes.starts_with("fLaC");
}

absl::StatusOr<Array> DecodeSound(std::string bytes) {
  MemoryFile memory = {std::move(bytes)};
  SF_INFO info = {};
  const auto file = memory.Open(SFM_READ, info);
  if (file == nullptr)
    return Invalid("it is not a sound that libsndfile reads: ",
                   sf_strerror(nullptr));
  Array sound = {.shape = {0, info.channels},
                 .time_axis = 0,
                 .sound = {info.samplerate, info.format & SF_FORMAT_SUBMASK}};
  // The header's count of frames is not trusted with an allocation.
  constexpr int kBlockFrames = 4096;
  std::vector<float> block(size_t{kBlockFrames} * info.channels);
  while (const sf_count_t frames =
             sf_readf_float(file.get(), block.data(), kBlockFrames)) {
    const auto* first = reinterpret_cast<const std::byte*>(block.data());
    sound.bytes.insert(sound.bytes.end(), first,
                       first + frames * info.channels * sizeof(float));
    sound.shape[0] += frames;
  }
  if (sf_error(file.get()) != 0)
    return Invalid("it is damaged: ", sf_strerror(file.get()));
  if (sound.length() == 0)
    return Invalid("it holds no samples. Give a longer sound.");
  return sound;
}

absl::StatusOr<std::string> EncodeWav(const Array& array,
                                      std::ostream& warnings) {
  constexpr int64_t kMostChannels = 64;
  const int64_t channels =
      array.length() > 0 ? array.Count() / array.length() : 0;
  const bool is_pcm = array.dtype == RNNVM_I16;
  if (channels < 1 || channels > kMostChannels ||
      (!array.IsFloat() && !is_pcm) ||
      std::ranges::count_if(array.shape,
                            [](int64_t size) { return size > 1; }) > 2) {
    return Invalid("output '", array.name, "' is ", array.Type(),
                   ", but a sound has only samples and up to ", kMostChannels,
                   " channels, of floats or i16. Name a .npz file.");
  }
  const int given = is_pcm ? SF_FORMAT_PCM_16 : array.sound.encoding;
  const bool is_integer = given == SF_FORMAT_PCM_16 ||
                          given == SF_FORMAT_PCM_24 ||
                          given == SF_FORMAT_PCM_32;
  std::vector<float> samples;
  int64_t clipped = 0;
  for (int64_t frame = 0; frame < array.length(); ++frame) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      double sample = array.RealAt(IndexOf(array, frame, channel)) /
                      (is_pcm ? kFullScale : 1);
      clipped += is_integer && !(std::abs(sample) <= 1) ? 1 : 0;
      // libsndfile would round down.
      if (given == SF_FORMAT_PCM_16)
        sample = std::nearbyint(sample * kFullScale) / kFullScale;
      samples.push_back(static_cast<float>(sample));
    }
  }
  if (clipped > 0)
    warnings << "warning: " << clipped
             << " samples are clipped. To keep them, give a WAV file of floats "
                "or name a .npy file.\n";
  MemoryFile memory;
  SF_INFO info = {
      .samplerate = array.sound.rate,
      .channels = static_cast<int>(channels),
      .format = SF_FORMAT_WAV | (is_integer ? given : SF_FORMAT_FLOAT)};
  auto file = memory.Open(SFM_WRITE, info);
  if (file == nullptr)
    return Invalid("cannot write the sound: ", sf_strerror(nullptr));
  sf_command(file.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);
  // That chunk holds the time of day, so equal runs would give different files.
  sf_command(file.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);
  if (sf_writef_float(file.get(), samples.data(), array.length()) !=
      array.length())
    return Invalid("cannot write the sound: ", sf_strerror(file.get()));
  file.reset();  // Completes the header.
  return std::move(memory.bytes);
}

absl::StatusOr<int> SampleRateOf(const rnnvm_program& program) {
  constexpr double kHighestRate = 1e7;
  const char* text = rnnvm_program_metadata(&program, "sample_rate");
  if (text == nullptr) return 0;
  if (double rate = 0;
      absl::SimpleAtod(text, &rate) && rate >= 1 && rate <= kHighestRate)
    return static_cast<int>(std::lround(rate));
  return Invalid("the program's sample_rate is '", text,
                 "', which is no rate in Hz. Compile it with one such as "
                 "--metadata sample_rate=16000.");
}

absl::Status FitSound(Array& sound, const rnnvm_tensor_info& input,
                      int time_axis) {
  Array fitted = {
      .name = sound.name,
      .dtype = input.dtype,
      .shape = {input.shape, input.shape + input.rank},
      .time_axis = time_axis >= 0 ? time_axis : GuessTimeAxis(input),
      .sound = sound.sound};
  const auto refuse = [&](const auto&... cause) {
    return Invalid("input '", input.name, "' is ", TypeOf(input), ", but ",
                   cause...);
  };
  if (input.rank == 0 || (!fitted.IsFloat() && input.dtype != RNNVM_I16))
    return refuse("a sound needs an axis of floats or i16. Pass a .npy file.");
  const int64_t frames = sound.length();
  if (const int64_t fixed = std::exchange(fitted.shape[fitted.time_axis], 1);
      fixed >= 0 && fixed != frames)
    return refuse("the sound has ", frames,
                  " samples. Make the length dynamic with --input.");
  std::ranges::replace(fitted.shape, -1, 1);
  const int64_t channels = sound.shape[1];
  if (std::ranges::max(fitted.shape) != channels ||
      std::ranges::count(fitted.shape, 1) < input.rank - 1 ||
      std::ranges::count(fitted.shape, 0) > 0) {
    return refuse("the sound's number of channels is ", channels,
                  ". Convert it, as with: sox IN -c ",
                  std::ranges::max(fitted.shape), " OUT.wav");
  }
  fitted.shape[fitted.time_axis] = frames;
  fitted.bytes.resize(fitted.WantedBytes());
  for (int64_t k = 0; k < sound.Count(); ++k) {
    const double sample = sound.RealAt(k) * (fitted.IsFloat() ? 1 : kFullScale);
    const int64_t index = IndexOf(fitted, k / channels, k % channels);
    fitted.SetReal(index, sample);
    if (!fitted.IsFloat() && fitted.RealAt(index) != sample)
      return refuse(
          "the sound has more than 16 bits. Convert it, as with: sox IN -b 16 "
          "OUT.wav");
  }
  sound = std::move(fitted);
  return absl::OkStatus();
}

}  // namespace rnnvm::cli
