// The fused CPU kernel for one direction of a recurrent layer.

#ifndef RNNVM_KERNELS_CPU_RECURRENCE_H_
#define RNNVM_KERNELS_CPU_RECURRENCE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/matrix.h"
#include "kernels/cpu/routines.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/thread_pool.h"

namespace rnnvm::kernels::cpu {

// Everything here is padded to whole vectors, with the gates interleaved.
struct RecurrenceWeights {
  Matrix w;
  Matrix r;
  Matrix projection;  // As all that follow, it has no routines if it is absent.
  Matrix input_bias;
  Matrix hidden_bias;
  Matrix peepholes;
};

// A weight that is not constant, which each run packs into scratch memory.
struct VariableWeight {
  Matrix RecurrenceWeights::*matrix;
  int operand;
  MatrixSource source;  // Without its address. Scales are always constant.
  PackedLayout layout;
  Area<std::byte> packed;
};

// While the kernel runs, the state lies in scratch memory, padded, with the
// longest sequence in the first row. The live rows of any step are then the
// first ones, and the others cost nothing.
struct RecurrencePlan {
  // Either team may have several parts, but not both.
  Team row_team;   // Each part runs some sequences from start to end.
  Team unit_team;  // Splits the units, with a barrier after every step.
  int64_t unit_granule = 0;

  Cell cell;
  mutable RecurrenceWeights
      weights;  // A run sets the variable ones' addresses.
  std::span<const VariableWeight> variable_weights;
  bool reverse = false;
  // The GEMV routine that runs the steps. Null for the GEMM path.
  void (*gemv_layer)(const GemvLayer& layer) = nullptr;
  bool gemv_inputs = false;     // `gemv_layer` also multiplies x by `w`.
  bool looks_ahead = false;     // See Lookahead.
  bool prefetches = false;      // As in GemvLayer.
  bool gathers_inputs = false;  // The live rows of x are not evenly spaced.
  float padding = 0;

  int64_t steps = 0;
  int64_t batch = 0;
  int64_t units = 0;
  int64_t padded_units = 0;
  int64_t padded_outputs = 0;
  int64_t block_steps = 0;  // How many steps one input GEMM covers.
  double block_flops = 0;   // For each part of the row team.

  std::array<int64_t, 3> x_strides = {};
  std::array<int64_t, 3> y_strides = {};
  std::array<int64_t, 2> h_strides = {};
  std::array<int64_t, 2> c_strides = {};
  int64_t lengths_stride = 0;

  struct Sequence {
    int64_t length;
    int64_t row;
  };

  // The scratch memory of each part of the row team.
  Area<std::byte> row_parts;
  size_t row_part_bytes = 0;
  Area<Sequence> sequences;
  std::array<Area<float>, 2> h;  // A step reads one and writes the other.
  Area<float> c;
  Area<float> inputs;
  Area<float> gx;
  Area<float> next_gx;  // Swaps roles with it when looking ahead.
  Area<float> next_x;
  Area<float> gh;
  Area<float> middle;  // The input of the projection.
  Area<float> candidate;
  Area<std::byte> gemm_scratch;
  int64_t unit_part_bytes = 0;

  // Whether the next run starts with the last panel.
  mutable bool backwards = false;
};

void Run(const RecurrencePlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt);

// A layer that one call of a GEMV routine runs from start to end, with all but
// its addresses worked out beforehand. A call of one sample costs little else.
struct DirectLayerPlan {
  const Routines* routines = nullptr;
  void (*run)(const GemvLayer& layer) = nullptr;
  mutable GemvLayer layer;
  int64_t first_x = 0;  // The offsets of the first step.
  int64_t first_y = 0;
  // Whether h and c are dense rows of whole vectors. If not, they are padded.
  bool is_in_place = false;
  std::array<Move, 2> state_moves;  // From h and c to their padded forms.
  std::array<Area<float>, 2> h;
  Area<float> c;
};

void Run(const DirectLayerPlan& plan, void* const* data, std::byte* scratch);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_RECURRENCE_H_
