#include "kernels/cpu/blas_race.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <new>
#include <string>

#include "kernels/cpu/blas_loader.h"
#include "kernels/cpu/matrix.h"

namespace rnnvm::kernels::cpu {
namespace {

enum class Winner : uint8_t { kUnknown, kPacked, kBlas };

// Each size stands for those up to four times as large, and the last for all.
constexpr std::array<int64_t, 5> kRaceRows = {1, 4, 16, 64, 256};
constexpr std::array<int64_t, 2> kRaceSides = {128, 512};

template <size_t kCount>
size_t ClassOf(const std::array<int64_t, kCount>& sizes, int64_t size) {
  return std::upper_bound(sizes.begin() + 1, sizes.end(), size) -
         (sizes.begin() + 1);
}

template <typename Task>
auto TimeOf(const Task& task) {
  const auto start = std::chrono::steady_clock::now();
  task();
  return std::chrono::steady_clock::now() - start;
}

Winner Race(const Routines& routines, const GemmShape& shape) {
  constexpr int kRounds = 4;
  // Ours stays unless it clearly loses, so that noise rarely changes a result.
  constexpr double kMargin = 1.1;
  const int64_t rows = shape.rows;
  const int64_t depth = shape.depth;
  const int64_t columns = shape.columns;
  std::string problem;
  const blas::GemmFunction sgemm = LoadBlas(problem);
  const int64_t weights = depth * columns;
  const int64_t floats = 2 * weights + rows * (depth + columns) + kMaxLanes;
  const std::unique_ptr<float[]> memory(
      new (std::nothrow) float[floats]());  // NOLINT(*-c-arrays)
  if (sgemm == nullptr || memory == nullptr) return Winner::kPacked;
  void* aligned = memory.get();
  size_t room = floats * sizeof(float);
  auto* b = static_cast<float*>(
      std::align(kMaxLanes * sizeof(float), sizeof(float), aligned, room));
  auto* packed = reinterpret_cast<std::byte*>(b + weights);
  float* a = b + 2 * weights;

  MatrixSource source = {.data = b};
  source.depth[0] = {depth, {shape.is_transposed ? 1 : columns}};
  source.columns[0] = {columns, {shape.is_transposed ? depth : 1}};
  const PackedLayout layout = {Encoding::kF32, &routines};
  const Matrix ours = Matrix::Of(source, layout, packed);
  const Matrix theirs = {
      .routines = &routines,
      .encoding = Encoding::kRows,
      .panels = {reinterpret_cast<std::byte*>(b), depth, columns},
      .sgemm = sgemm,
      .stride = shape.is_transposed ? depth : columns,
      .transposed = shape.is_transposed};
  const Gemm gemm = {.rows = rows,
                     .depth = depth,
                     .columns = {0, columns},
                     .a = {a, depth},
                     .out = {a + rows * depth, columns}};
  auto our_time = std::chrono::steady_clock::duration::max();
  auto their_time = our_time;
  for (int round = 0; round < kRounds; ++round) {
    our_time = std::min(our_time, TimeOf([&] {
                          if (!shape.is_prepacked) Pack(source, layout, packed);
                          Multiply(ours, gemm, {}, nullptr);
                        }));
    their_time = std::min(their_time,
                          TimeOf([&] { Multiply(theirs, gemm, {}, nullptr); }));
  }
  return kMargin * their_time < our_time ? Winner::kBlas : Winner::kPacked;
}

}  // namespace

bool BlasIsFaster(const Routines& routines, const GemmShape& shape) {
  constexpr size_t kSides = kRaceSides.size();
  static std::array<std::atomic<Winner>, kRaceRows.size()* kSides* kSides* 4>
      winners = {};
  const size_t rows = ClassOf(kRaceRows, shape.rows);
  const size_t depth = ClassOf(kRaceSides, shape.depth);
  const size_t columns = ClassOf(kRaceSides, shape.columns);
  std::atomic<Winner>& winner =
      winners[((rows * kSides + depth) * kSides + columns) * 4 +
              (shape.is_prepacked ? 2 : 0) + (shape.is_transposed ? 1 : 0)];
  Winner known = winner;
  if (known == Winner::kUnknown) {
    // Of two threads that race at once, both keep the first result.
    winner.compare_exchange_strong(
        known,
        Race(routines, {kRaceRows[rows], kRaceSides[depth], kRaceSides[columns],
                        shape.is_prepacked, shape.is_transposed}));
  }
  return winner == Winner::kBlas;
}

}  // namespace rnnvm::kernels::cpu
