// The inner loops, which are compiled once for each instruction set.
//
// Sizes are positive, and strides count elements. Memory needs no alignment
// and no padding unless stated.

#ifndef RNNVM_KERNELS_CPU_ROUTINES_H_
#define RNNVM_KERNELS_CPU_ROUTINES_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/loops.h"
#include "kernels/cpu/map_program.h"
#include "kernels/reference/scalar_math.h"
#include "platform/builtins.h"
#include "platform/cpu.h"
#include "schema/operands.h"

namespace rnnvm::kernels::cpu {

using platform::Isa;

inline constexpr int kMaxLanes = 16;

// Contiguous rows, `stride` elements apart.
template <typename T>
struct Rows {
  T* operator[](int64_t row) const { return data + row * stride; }

  T* data = nullptr;
  int64_t stride = 0;
};

// The shape of a two-dimensional copy.
struct Move {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t out_row = 0;
  int64_t out_column = 1;
  int64_t in_row = 0;
  int64_t in_column = 1;
};

// One axis of a window: how far the input and the weights move for each tap.
struct Taps {
  int64_t count = 1;
  int64_t input_stride = 0;
  int64_t weight_stride = 0;
};

// A matrix [depth, columns] cut into panels, each stored row after row. A panel
// is Routines::panel_vectors wide; the last may be narrower, and is padded to a
// whole vector. With i8, four rows share the four bytes of each lane, and each
// weight is stored plus kInt8Offset.
struct Panels {
  const std::byte* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  const float* scales = nullptr;  // With i8: one per column, padded.
};
inline constexpr int kInt8Group = 4;
// The byte products of x86 want one operand unsigned.
inline constexpr int kInt8Offset = RNNVM_X86_64 ? 128 : 0;

// out[rows, columns] = a[rows, depth] b + bias?[columns] + addend?.
//
// For a convolution the sum also runs over two axes of taps, which move along
// `a` and down the rows of b.
struct Gemm {
  // Keeps only the rows in `range`.
  void Narrow(Interval range) {
    rows = range.last - range.first;
    a.data = a[range.first];
    out.data = out[range.first];
    if (addend.data != nullptr) addend.data = addend[range.first];
  }
  int64_t rows = 1;
  int64_t depth = 0;
  Interval columns;  // Whole panels. The pointers address column 0.
  Rows<const float> a;
  int64_t a_depth_stride = 1;  // Along the depth.
  Rows<float> out;
  const float* bias = nullptr;
  Rows<const float> addend;
  bool backwards = false;  // Takes the last panel first.
  bool rectifies = false;  // Ends with a ReLU. Only for f32 and f16 panels.
  int64_t first_weight_row = 0;
  Taps outer;
  Taps inner;
};

// Rows of 8-bit activations, padded to kMaxLanes, and the scale of each.
struct QuantizedRows {
  Rows<int8_t> values;
  float* scales = nullptr;
  int32_t* corrections = nullptr;  // They take kInt8Offset out of the sums.
};

// A line of windows, over channels that lie side by side.
struct WindowLine {
  int64_t positions = 0;
  int64_t channels = 0;
  Rows<const float> in;  // The first tap of each position.
  Rows<float> out;
  Taps outer;
  Taps inner;
  const float* weights = nullptr;  // Padded to a whole vector.
  const float* bias = nullptr;
};

// Winograd's F(2x2, 3x3) makes a tile of 2 by 2 outputs from 4 by 4 inputs,
// with 16 products in place of 36.
inline constexpr int kWinogradPoints = 16;

// The attributes of a cell: see `cell` in operands.h.
struct Cell {
  static Cell Of(const Call& call);

  cell::Kind kind = cell::kRnn;
  CellActivations activations;
  bool standard = false;  // Sigmoid gates, tanh elsewhere, and no clipping.
};

// One step of a cell, with the operands that operands.h gives it. All are
// padded to whole vectors, and gx and gh have the gates interleaved by vectors.
struct CellStep {
  int64_t rows = 0;
  int64_t units = 0;
  Rows<const float> gx;
  Rows<const float> gh;
  Rows<float> next;
  Rows<float> c;
  Rows<const float> h;
  Rows<const float> candidate;
  Rows<const float> peepholes;
};

// Lookahead: the input GEMM of the next block of steps, interleaved with the
// recurrent GEMVs of this block.
//
// A GEMV that streams its weights from L2 leaves half of the FMA units idle,
// and this uses them. A block has as many steps as a panel has vectors, and
// step s computes vector s of each panel for all the steps of the next block.
struct Lookahead {
  const float* x =
      nullptr;  // [depth, steps of a block]. Null for no lookahead.
  Panels w;     // In panels of one vector.
  const float* bias = nullptr;
  Rows<float> gx;
  int64_t first_step = 0;  // Within this block.
};

// Consecutive steps of a standard LSTM or GRU. All but `y` are padded to whole
// vectors, with the gates interleaved.
struct GemvLayer {
  int64_t steps = 0;
  int64_t rows = 0;
  int64_t units = 0;
  Interval share;  // The units to advance, cut between panels.
  // A row for each step: x if there are `input_panels`, and otherwise gx.
  Rows<const float> inputs;
  int64_t input_row = 0;
  int64_t input_depth = 0;
  const float* input_panels = nullptr;
  const float* input_bias = nullptr;
  const float* panels = nullptr;  // Each has kGemvPanelVectors of every gate.
  const float* bias = nullptr;
  float* h = nullptr;  // Swaps roles with `next` after each step.
  float* next = nullptr;
  float* c = nullptr;
  Rows<float> y;  // A row for each step.
  int64_t y_row = 0;
  bool backwards = false;   // The order of the panels in the first step.
  bool prefetches = false;  // For panels that outgrow the core's own cache.
  Lookahead lookahead;      // For one row only.
};
inline constexpr int kGemvPanelVectors = 2;

// The shape of an accumulator.
struct MapTile {
  int rows = 1;
  int width = 1;      // In vectors.
  int64_t lanes = 0;  // That each vector uses.
};
struct MapOperand {
  Rows<const float> rows;
  bool splats = false;  // As in MapAction.
};
using MapOperands = std::array<MapOperand, 2>;

// Computes the tile's vectors, whole and one after the other.
using MapRoutine = void (*)(const MapOperands& operands, MapTile tile,
                            float* out);

// out[outputs] = a matrix times vector[depth] + bias? + addend?.
struct Gemv {
  int64_t outputs = 0;
  int64_t depth = 0;
  Rows<const float> matrix;
  const float* vector = nullptr;
  int64_t vector_stride = 1;
  float* out = nullptr;
  const float* bias = nullptr;
  bool repeats_bias = false;  // It is one number.
  const float* addend = nullptr;
};

// Reduces each of some lines of values to one.
struct Reduction {
  reduce::Kind kind = reduce::kSum;
  // Vectors lie along a line, which is contiguous. Otherwise they lie across
  // the lines, which are at most kMaxGatherStride apart.
  bool along = false;
  Axis<2> lines;  // Strides: out, in.
  Axis<1> line;
  Loops<1> more;      // Further axes that are reduced.
  float divisor = 1;  // For a mean.
};
inline constexpr int64_t kMaxGatherStride = int64_t{1} << 24;

struct Fft;

struct Routines {
  Isa isa = Isa::kBaseline;
  const char* vectors = "";  // As rnnvm_instruction_set() names them.
  int lanes = 0;
  int panel_vectors = 0;
  bool looks_ahead = false;  // There are registers for a Lookahead.

  void (*multiply_f32)(const Panels& b, const Gemm& gemm) = nullptr;
  void (*multiply_f16)(const Panels& b, const Gemm& gemm) = nullptr;
  // The matrix has a row for each element of the vector, and the bias differs.
  void (*scaled_rows)(const Gemv& gemv) = nullptr;
  // The matrix has a row for each output, and the vector is contiguous.
  void (*dots)(const Gemv& gemv) = nullptr;
  // These two take no taps. A row that is not finite becomes zeros, and the
  // result false.
  bool (*quantize)(const Gemm& gemm, const QuantizedRows& a) = nullptr;
  void (*multiply_i8)(const Panels& b, const Gemm& gemm,
                      const QuantizedRows& a) = nullptr;

  void (*cell)(const Cell& cell, const CellStep& step) = nullptr;
  void (*gru_reset)(const Cell& cell, const CellStep& step) = nullptr;
  void (*gemv_lstm)(const GemvLayer& layer) = nullptr;
  void (*gemv_gru)(const GemvLayer& layer) = nullptr;

  void (*activate)(const Activation& activation, Rows<float> values,
                   int64_t rows, int64_t columns) = nullptr;
  // It moves the addresses as it goes.
  void (*map)(const Routines& routines, const MapProgram& program,
              MapAddresses& addresses, int64_t rows, int64_t columns) = nullptr;
  // For each function that the accumulator has no action for.
  const MapRoutine* map_routines = nullptr;

  // A 2-D copy. It keeps every bit, so it serves any four-byte type.
  void (*move)(const Move& move, float* out, const float* in) = nullptr;

  void (*depthwise)(const WindowLine& line) = nullptr;
  void (*max_pool)(const WindowLine& line) = nullptr;
  void (*sum_pool)(const WindowLine& line) = nullptr;

  // The rows of `points` are padded to whole vectors. The second is false if a
  // result is not finite.
  void (*to_winograd)(const std::array<const float*, kWinogradPoints>& in,
                      int64_t channels, Rows<float> points) = nullptr;
  bool (*from_winograd)(Rows<const float> points, int64_t channels,
                        const float* bias,
                        const std::array<float*, 4>& out) = nullptr;

  // The first position whose value is NaN or at least `bound` (at most, unless
  // `largest`); else `count`.
  int64_t (*first_reaching)(const float* values, int64_t count, float bound,
                            bool largest) = nullptr;
  void (*fft)(const Fft& fft, Rows<float> out, Rows<const float> in,
              const float* window, float* scratch) = nullptr;

  void (*reduce)(const Reduction& reduction, float* out,
                 const float* in) = nullptr;
  void (*softmax)(bool logarithm, Rows<float> out, Rows<const float> in,
                  int64_t rows, int64_t columns) = nullptr;
  void (*normalize)(float epsilon, const float* scale, const float* bias,
                    Rows<float> out, Rows<const float> in, int64_t rows,
                    int64_t columns) = nullptr;
};

// `isa` is at most BestIsa().
const Routines& RoutinesFor(Isa isa);

// Each file of simd/ fills in its own routines.
void InstallCells(Isa isa, Routines& routines);
void InstallElementwise(Isa isa, Routines& routines);
void InstallMapMachine(Isa isa, Routines& routines);
void InstallGemv(Isa isa, Routines& routines);
void InstallFft(Isa isa, Routines& routines);
void InstallMoves(Isa isa, Routines& routines);
void InstallGemm(Isa isa, Routines& routines);
void InstallInt8Gemm(Isa isa, Routines& routines);
void InstallReductions(Isa isa, Routines& routines);
void InstallGemvLayer(Isa isa, Routines& routines);
void InstallWindows(Isa isa, Routines& routines);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_ROUTINES_H_
