#ifndef RNNVM_EXAMPLES_CPP_WAV_H_
#define RNNVM_EXAMPLES_CPP_WAV_H_

#include <optional>
#include <string>
#include <vector>

// The samples of a mono, 16-bit PCM file of this rate, scaled to [-1, 1).
std::optional<std::vector<float>> ReadWav(const std::string& path, int rate);

#endif  // RNNVM_EXAMPLES_CPP_WAV_H_
