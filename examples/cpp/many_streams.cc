// Serves streams that come and go in one batch. In each tick, each stream has
// from 0 to 4 hops of sound ready for the denoiser. It then checks each
// stream's result against a run of that stream alone.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "denoiser_rvm.h"  // From rnnvm_add_model in CMakeLists.txt.
#include "rnnvm/rnnvm.hpp"

namespace {

constexpr int64_t kMostStreams = 16;
constexpr int64_t kMostHops = 4;

struct Stream {
  std::vector<float> in;
  std::vector<float> out;  // As long as the part of `in` that has been served.
};

void Require(const rnnvm::Status& status) {
  if (status) return;
  std::fprintf(stderr, "%s\n", status.message());
  std::exit(1);
}

class Server {
 public:
  explicit Server(const rnnvm::Program& program)
      : piece_(kMostHops * program.hop()),
        in_(kMostStreams * piece_),
        out_(in_.size()) {
    rnnvm::Result<rnnvm::Context> context = program.CreateContext();
    Require(context);
    context_ = *std::move(context);
    Require(context_.Reserve({rnnvm::Shape(RNNVM_F32, {kMostStreams, piece_}),
                              rnnvm::Shape(RNNVM_I64, {kMostStreams})}));
  }

  const std::vector<Stream*>& streams() const { return streams_; }

  // Drops the streams that have ended, and gives `arrival` a fresh row.
  void Regroup(Stream* arrival) {
    std::vector<int64_t> rows;
    std::vector<Stream*> live;
    for (int64_t row = 0; row < std::ssize(streams_); ++row) {
      if (streams_[row]->out.size() == streams_[row]->in.size()) continue;
      rows.push_back(row);
      live.push_back(streams_[row]);
    }
    if (arrival != nullptr) {
      rows.push_back(-1);
      live.push_back(arrival);
    }
    Require(context_.SelectRows(rows));
    streams_ = std::move(live);
  }

  // Serves this many samples of each stream, in one call.
  void Tick(const std::vector<int64_t>& lengths) {
    const int64_t batch = std::ssize(streams_);
    for (int64_t row = 0; row < batch; ++row) {
      const Stream& stream = *streams_[row];
      std::copy_n(stream.in.data() + stream.out.size(), lengths[row],
                  &in_[row * piece_]);
    }
    rnnvm_output output = rnnvm::Output(out_);
    Require(context_.Run(
        {rnnvm::Input(in_, {batch, piece_}), rnnvm::Input(lengths, {batch})},
        {&output, 1}));
    for (int64_t row = 0; row < batch; ++row) {
      const float* first = &out_[row * piece_];
      streams_[row]->out.insert(streams_[row]->out.end(), first,
                                first + lengths[row]);
    }
  }

 private:
  rnnvm::Context context_;
  int64_t piece_;
  std::vector<float> in_;
  std::vector<float> out_;
  std::vector<Stream*> streams_;  // By row.
};

// The largest difference from one call on the whole of the stream.
float DifferenceFromAlone(const rnnvm::Program& program, const Stream& stream) {
  const std::vector<int64_t> length = {std::ssize(stream.in)};
  std::vector<float> alone(stream.in.size());
  rnnvm_output output = rnnvm::Output(alone);
  Require(program.CreateContext()->Run(
      {rnnvm::Input(stream.in, {1, length[0]}), rnnvm::Input(length, {1})},
      {&output, 1}));
  float largest = 0;
  for (size_t k = 0; k < alone.size(); ++k) {
    const float difference = std::abs(alone[k] - stream.out[k]);
    largest = std::max(largest, std::isnan(difference) ? INFINITY : difference);
  }
  return largest;
}

}  // namespace

int main() {
  const auto program = rnnvm::Program::Borrow(
      std::as_bytes(std::span(denoiser_rvm, denoiser_rvm_size)));
  Require(program);
  std::mt19937 random(1);
  const auto hops = [&](int64_t least, int64_t most) {
    return program->hop() * std::uniform_int_distribution(least, most)(random);
  };
  std::vector<Stream> streams(60);
  for (Stream& stream : streams) {
    stream.in.resize(hops(5, 60));
    for (float& sample : stream.in)
      sample = std::normal_distribution(0.0F, 0.1F)(random);
  }

  Server server(*program);
  size_t largest_batch = 0;
  for (auto next = streams.begin();;) {
    const bool admits =
        next != streams.end() && std::ssize(server.streams()) < kMostStreams;
    server.Regroup(admits ? &*next++ : nullptr);
    if (server.streams().empty()) break;
    largest_batch = std::max(largest_batch, server.streams().size());
    std::vector<int64_t> lengths;
    for (const Stream* stream : server.streams())
      lengths.push_back(
          std::min<int64_t>(hops(0, kMostHops),
                            std::ssize(stream->in) - std::ssize(stream->out)));
    server.Tick(lengths);
  }

  float largest = 0;
  for (const Stream& stream : streams)
    largest = std::max(largest, DifferenceFromAlone(*program, stream));
  std::printf("streams: %zu\nlargest batch: %zu\nlargest difference: %g\n",
              streams.size(), largest_batch, largest);
  return 0;
}
