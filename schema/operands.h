// The operands and the meaning of each primitive, for every implementation.
//
// Kernels trust their shapes and attributes, which the caller has checked, and
// check only what depends on data. Tensors are f32 unless stated, and have any
// strides. An output overlaps no other operand. `?` marks an optional tensor.
// Enumerators that give positions and kinds are stored in files: only append.

#ifndef RNNVM_SCHEMA_OPERANDS_H_
#define RNNVM_SCHEMA_OPERANDS_H_

#include <array>
#include <cstdint>

#include "schema/functions.h"
#include "schema/opcodes.h"

namespace rnnvm {

// out = in, of one shape and any one type.
namespace copy {
enum Tensors : uint8_t { kOut, kIn };
}  // namespace copy

// out = an expression of the other tensors, all of one shape and of any types.
// map_code.h says how the attributes encode it. An input may be the very same
// view as `out`.
namespace map {
enum Tensors : uint8_t { kOut, kFirstInput };
}  // namespace map

// out[..., M, N] = activation(a[..., M, K] b[..., K, N] + bias?[N] +
// addend?[..., M, N]). The leading sizes are equal. A constant b of rank 2 may
// be f16, or i8 with a constant scale[N] that multiplies each column. A back
// end may then round each row of `a` to 8 bits too.
namespace matmul {
enum Tensors : uint8_t { kOut, kA, kB, kBias, kAddend, kScale };
enum Ints : uint8_t { kActivation };
enum Floats : uint8_t { kAlpha, kBeta };
}  // namespace matmul

// The scalars of a sliding window. The window of output (y, x) starts at
// (y * stride_y - pad_top, x * stride_x - pad_left), and may lie anywhere.
namespace window {
enum Scalars : uint8_t {
  kStrideY,
  kStrideX,
  kDilationY,
  kDilationX,
  kPadTop,
  kPadLeft,
  kCount
};
}  // namespace window

// Conv: out[N, M, OH, OW] = activation(in[N, C, H, W] correlated with
// weights[M, C / groups, KH, KW], + bias?[M]), with zeros outside `in`.
// ConvTranspose: its adjoint, with weights[C, M / groups, KH, KW]; the window
// of each input position lies on the output. Scalars: see `window`.
namespace conv {
enum Tensors : uint8_t { kOut, kIn, kWeights, kBias };
enum Ints : uint8_t { kActivation, kGroups };
enum Floats : uint8_t { kAlpha, kBeta };
}  // namespace conv

// out[N, C, OH, OW] = the largest, or the sum, of the elements of
// in[N, C, H, W] inside each window. An empty window gives -inf or 0.
namespace pool {
enum Tensors : uint8_t { kOut, kIn };
enum Ints : uint8_t { kKind, kHeight, kWidth };
enum Kind : uint8_t { kMax, kSum, kKindCount };
}  // namespace pool

// out[...] = in[..., reduced...] over the axes that `out` lacks; both f32, f64
// or i64. Nothing to reduce gives the identity (NaN for a float mean, 0 for
// an integer one). Integer means truncate. Max and min propagate NaN.
namespace reduce {
enum Tensors : uint8_t { kOut, kIn };
enum Ints : uint8_t { kKind };
enum Kind : uint8_t { kSum, kMean, kProduct, kMax, kMin, kKindCount };
}  // namespace reduce

// values[..., K] and i64 indices[..., K] = the K largest, or smallest, of
// in[..., N], best first; f32, f64 or i64. NaN is larger than any number. Of
// equal elements the earlier comes first.
namespace top_k {
enum Tensors : uint8_t { kValues, kIndices, kIn };
enum Ints : uint8_t { kLargest };
}  // namespace top_k

// out[..., N] = the running sum of in[..., N]; both f32, f64 or i64.
namespace cumulative_sum {
enum Tensors : uint8_t { kOut, kIn };
}  // namespace cumulative_sum

// out[..., N] = the softmax of in[..., N], or its logarithm.
namespace softmax {
enum Tensors : uint8_t { kOut, kIn };
enum Ints : uint8_t { kLogarithm };
}  // namespace softmax

// out[..., N] = (in - mean) / sqrt(variance + epsilon) * scale?[N] + bias?[N],
// with the mean and the biased variance of each row of in[..., N].
namespace normalize {
enum Tensors : uint8_t { kOut, kIn, kScale, kBias };
enum Floats : uint8_t { kEpsilon };
}  // namespace normalize

// out[..., parts, :] = scale * the discrete Fourier transform, or its unscaled
// inverse, of in[..., parts, :]. A complex operand has a real and an imaginary
// part. The signal has length N, and is multiplied by window?[N]. If it has one
// part, N is even and the spectrum has only its first N / 2 + 1 bins. The
// constant roots[2, N] holds exp(-2 pi i k / N).
namespace fft {
enum Tensors : uint8_t { kOut, kIn, kRoots, kWindow };
enum Ints : uint8_t { kInverse };
enum Floats : uint8_t { kScale };
}  // namespace fft

// In the gathers and scatters, data has any type, indices are i64, a negative
// index counts from the end, and one outside [-size, size) is a kIndex fault.

// Gather: out[i..., rest...] = data[indices[i..., 0..k), rest...].
// GatherElements: out[r..., j] = data[r..., indices[r..., j]].
namespace gather {
enum Tensors : uint8_t { kOut, kData, kIndices };
}  // namespace gather

// Both update `data` in place, in the order of the indices. Modes other than
// kAssign need f32, f64 or i64.
// Scatter: data[indices[i..., 0..k), rest...] op= updates[i..., rest...].
// ScatterElements: data[r..., indices[r..., j]] op= updates[r..., j].
namespace scatter {
enum Tensors : uint8_t { kData, kIndices, kUpdates };
enum Ints : uint8_t { kMode };
enum Mode : uint8_t { kAssign, kAdd, kMultiply, kMax, kMin, kModeCount };

// The function that combines the old value with an update; kConstant assigns.
constexpr Function CombinerOf(int64_t mode) {
  constexpr std::array<Function, kModeCount> kCombiners = {
      Function::kConstant, Function::kAdd, Function::kMul, Function::kMax,
      Function::kMin};
  return kCombiners[mode];
}
}  // namespace scatter

// i64 out[N] = 0, 1, 2, ...
namespace iota {
enum Tensors : uint8_t { kOut };
}  // namespace iota

// A kRange fault unless each element of the i64 tensor lies in [low, high].
namespace check_range {
enum Tensors : uint8_t { kIn };
enum Scalars : uint8_t { kLow, kHigh };
}  // namespace check_range

// The attributes that a recurrence and its cells share. It has three
// activations: `gate`, `candidate` and `output`. The input of each is first
// clamped to
// [-clip, clip], and clip is infinite by default.
namespace cell {
enum Ints : uint8_t { kKind, kReverse, kGate, kCandidate, kOutput, kIntCount };
enum Floats : uint8_t {
  kGateAlpha,
  kGateBeta,
  kCandidateAlpha,
  kCandidateBeta,
  kOutputAlpha,
  kOutputBeta,
  kClip,
  kPadding,  // The output past a row's length.
  kFloatCount
};
enum Kind : uint8_t {
  kRnn,
  kLstm,
  kLstmCoupled,     // The forget gate is 1 - input gate.
  kGru,             // The reset gate scales the hidden product, as in PyTorch.
  kGruResetBefore,  // It scales the state before that product.
  kKindCount
};

struct KindInfo {
  const char* name;
  Opcode opcode;  // Its gate arithmetic.
  int gates;
  int hidden_gates;  // Those that the product with the hidden state serves.
};

constexpr KindInfo InfoOf(int64_t kind) {
  constexpr std::array kKinds = {KindInfo{"RNN", Opcode::kRnnCell, 1, 1},
                                 KindInfo{"LSTM", Opcode::kLstmCell, 4, 4},
                                 KindInfo{"LSTM", Opcode::kLstmCell, 4, 4},
                                 KindInfo{"GRU", Opcode::kGruCell, 3, 3},
                                 KindInfo{"GRU", Opcode::kGruCell, 3, 2}};
  static_assert(kKinds.size() == kKindCount);
  return kKinds[kind];
}

constexpr bool IsLstm(int64_t kind) {
  return InfoOf(kind).opcode == Opcode::kLstmCell;
}
constexpr int GateCount(int64_t kind) { return InfoOf(kind).gates; }
constexpr int HiddenGateCount(int64_t kind) {
  return InfoOf(kind).hidden_gates;
}
}  // namespace cell

// In the cells, gx and gh are the input and the hidden product with their
// biases, with the gates side by side in columns of width H. Row b is live when
// the scalar `step` is below the i64 lengths?[b].

// next[B, H] = gate(gx + gh).
namespace rnn_cell {
enum Tensors : uint8_t { kNext, kGx, kGh };
}  // namespace rnn_cell

// With the gates i, f, g, o of gx + gh, and peepholes?[3, H] for i, f, o:
//   c' = gate(f + peep_f * c) * c + gate(i + peep_i * c) * candidate(g)
//   next[B, H] = gate(o + peep_o * c') * output(c')
// Live rows of c[B, H] become c'. Other rows of `next` are zero.
namespace lstm_cell {
enum Tensors : uint8_t { kNext, kC, kGx, kGh, kPeepholes, kLengths };
enum Scalars : uint8_t { kStep };
}  // namespace lstm_cell

// With the gates r, z, n: out[B, H] = gate(gx.r + gh.r) * h, for gh[B, 2H].
namespace gru_reset {
enum Tensors : uint8_t { kOut, kGx, kGh, kH };
}  // namespace gru_reset

// next[B, H] = (1 - z) * n + z * h, where z = gate(gx.z + gh.z). For kGru,
// n = candidate(gx.n + gate(gx.r + gh.r) * gh.n). For kGruResetBefore, gh is
// [B, 2H], and the tensor kCandidate[B, H] is added to gx.n instead.
namespace gru_cell {
enum Tensors : uint8_t { kNext, kGx, kGh, kH, kCandidate };
}  // namespace gru_cell

// Ends a step. Live rows of h[B, P] and y?[B, P] become next[B, P]. Other rows
// of h stay, and those of y become the padding value.
namespace advance {
enum Tensors : uint8_t { kH, kY, kNext, kLengths };
enum Scalars : uint8_t { kStep };
}  // namespace advance

// One direction of one layer: for each t, backwards with cell::kReverse,
//   gx = x[t] w + input_bias;  gh = h r + hidden_bias;  the cell;  Advance.
//
// h[B, P] and, for an LSTM, c[B, H] hold the initial state and receive the
// final one. y?[T, B, P], x[T, B, I], w[I, gates H], r[P, gates H],
// input_bias?[gates H], hidden_bias?[columns of r], peepholes?[3, H],
// lengths?[B]. P is H, except with an LSTM's projection[H, P], which
// multiplies the cell's result. For kGruResetBefore, r is [H, 2H], and the
// candidate is GruReset's result times projection[H, H]. Each of the three
// matrices may be f16, or i8 with its scale, as in MatMul.
namespace recurrence {
enum Tensors : uint8_t {
  kH,
  kC,
  kY,
  kX,
  kW,
  kR,
  kProjection,
  kInputBias,
  kHiddenBias,
  kPeepholes,
  kLengths,
  kWScale,
  kRScale,
  kProjectionScale,
  kTensorCount
};
}  // namespace recurrence

}  // namespace rnnvm

#endif  // RNNVM_SCHEMA_OPERANDS_H_
