// Sound files, through libsndfile.

#ifndef RNNVM_TOOLS_CLI_SOUND_H_
#define RNNVM_TOOLS_CLI_SOUND_H_

#include <ostream>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "rnnvm/rnnvm.h"
#include "tools/cli/array.h"

namespace rnnvm::cli {

// Whether the bytes start as a WAV or FLAC file does.
bool IsSound(std::string_view bytes);
// f32[frames, channels], with full scale at 1.
absl::StatusOr<Array> DecodeSound(std::string bytes);
// A WAV file. Warns if samples are clipped.
absl::StatusOr<std::string> EncodeWav(const Array& array,
                                      std::ostream& warnings);

// The `sample_rate` of a program's metadata; 0 if it has none.
absl::StatusOr<int> SampleRateOf(const rnnvm_program& program);
// Gives a decoded sound the shape and the type of an input, whose axis of time
// is `time_axis` if that is known. It never resamples or mixes channels.
absl::Status FitSound(Array& sound, const rnnvm_tensor_info& input,
                      int time_axis);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_SOUND_H_
