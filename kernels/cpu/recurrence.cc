#include "kernels/cpu/recurrence.h"

#include <algorithm>
#include <cassert>
#include <span>
#include <utility>

namespace rnnvm::kernels::cpu {
namespace {

using Sequence = RecurrencePlan::Sequence;

// Runs some rows of the batch through all their steps.
class Runner {
 public:
  Runner(const RecurrencePlan& plan, void* const* data, Interval rows,
         std::byte* scratch)
      : plan_(plan),
        weights_(plan.weights),
        routines_(*plan.weights.r.routines),
        data_(data),
        scratch_(scratch),
        first_row_(rows.first),
        rows_(rows.last - rows.first),
        outputs_(weights_.r.panels.depth),
        h_{plan.h[0].In(scratch), plan.padded_outputs},
        next_{plan.h[1].In(scratch), plan.padded_outputs},
        c_{plan.c.In(scratch), plan.padded_units},
        gx_(plan.gx.In(scratch)),
        next_gx_(plan.next_gx.In(scratch)),
        backwards_(plan.backwards) {}

  void Run(InterruptPoller poller) {
    SortSequences();
    LoadState();
    const int64_t steps =
        sequences_.empty() ? plan_.steps : sequences_[0].length;
    const auto block = [&](int64_t done) {
      const int64_t count =
          std::clamp<int64_t>(steps - done, 0, plan_.block_steps);
      const int64_t first = plan_.reverse ? steps - done - count : done;
      return Interval{first, first + count};
    };
    for (int64_t done = 0; done < steps; done += plan_.block_steps) {
      if (plan_.gemv_layer != nullptr) {
        RunGemvBlock(block(done), done == 0, block(done + plan_.block_steps));
      } else {
        RunBlock(block(done));
      }
      if (poller.StopsAfter(plan_.block_flops)) return;
    }
    StoreState();
    PadOutputs();
  }

 private:
  struct Step {
    int64_t live;
    const float* gx;
  };

  float* Operand(recurrence::Tensors operand) const {
    return static_cast<float*>(data_[operand]);
  }

  void SortSequences() {
    const auto* lengths =
        static_cast<const int64_t*>(data_[recurrence::kLengths]);
    if (lengths == nullptr) return;
    sequences_ = {plan_.sequences.In(scratch_), static_cast<size_t>(rows_)};
    for (int64_t i = 0; i < rows_; ++i) {
      const int64_t row = first_row_ + i;
      sequences_[i] = {std::clamp<int64_t>(lengths[row * plan_.lengths_stride],
                                           0, plan_.steps),
                       row};
    }
    std::sort(sequences_.begin(), sequences_.end(),
              [](const Sequence& a, const Sequence& b) {
                return std::pair(-a.length, a.row) <
                       std::pair(-b.length, b.row);
              });
  }

  int64_t LiveAt(int64_t t) const {
    if (sequences_.empty()) return rows_;
    return std::partition_point(
               sequences_.begin(), sequences_.end(),
               [t](const Sequence& s) { return t < s.length; }) -
           sequences_.begin();
  }

  // Calls visit(row of the state, row of the batch, count) for runs of rows
  // that are consecutive in both, among the first `live`.
  template <typename Visit>
  void ForEachRun(int64_t live, const Visit& visit) const {
    if (sequences_.empty()) return visit(0, first_row_, live);
    for (int64_t i = 0, count = 1; i < live; i += std::exchange(count, 1)) {
      while (i + count < live &&
             sequences_[i + count].row == sequences_[i].row + count)
        ++count;
      visit(i, sequences_[i].row, count);
    }
  }

  // `strides` are those of the rows and of the columns of the operand.
  void Gather(Rows<float> to, const float* from, const int64_t* strides,
              int64_t live, int64_t columns) const {
    ForEachRun(live, [&](int64_t i, int64_t row, int64_t count) {
      routines_.move({count, columns, to.stride, 1, strides[0], strides[1]},
                     to[i], from + row * strides[0]);
    });
  }

  void Scatter(float* to, const int64_t* strides, Rows<float> from,
               int64_t live, int64_t columns) const {
    ForEachRun(live, [&](int64_t i, int64_t row, int64_t count) {
      routines_.move({count, columns, strides[0], strides[1], from.stride, 1},
                     to + row * strides[0], from[i]);
    });
  }

  void LoadState() const {
    Gather(h_, Operand(recurrence::kH), plan_.h_strides.data(), rows_,
           outputs_);
    if (cell::IsLstm(plan_.cell.kind))
      Gather(c_, Operand(recurrence::kC), plan_.c_strides.data(), rows_,
             plan_.units);
  }

  void StoreState() const {
    Scatter(Operand(recurrence::kH), plan_.h_strides.data(), h_, rows_,
            outputs_);
    if (cell::IsLstm(plan_.cell.kind))
      Scatter(Operand(recurrence::kC), plan_.c_strides.data(), c_, rows_,
              plan_.units);
  }

  void PadOutputs() const {
    if (Operand(recurrence::kY) == nullptr) return;
    const auto [step_stride, row_stride, unit_stride] = plan_.y_strides;
    for (const auto [length, row] : sequences_) {
      if (length == plan_.steps) continue;
      routines_.move(
          {plan_.steps - length, outputs_, step_stride, unit_stride, 0, 0},
          Operand(recurrence::kY) + length * step_stride + row * row_stride,
          &plan_.padding);
    }
  }

  // The live rows of x for some steps, earliest first.
  Gemm InputRows(Interval steps) const {
    const auto [step_stride, row_stride, feature_stride] = plan_.x_strides;
    const float* x = Operand(recurrence::kX);
    Gemm gemm = {.rows = 0, .depth = weights_.w.panels.depth};
    if (!plan_.gathers_inputs) {
      gemm.rows = (steps.last - steps.first) * rows_;
      gemm.a = {x + steps.first * step_stride + first_row_ * row_stride,
                rows_ == 1 ? step_stride : row_stride};
      return gemm;
    }
    const Rows<float> inputs = {plan_.inputs.In(scratch_), gemm.depth};
    for (int64_t t = steps.first; t < steps.last; ++t) {
      const int64_t live = LiveAt(t);
      Gather({inputs[gemm.rows], inputs.stride}, x + t * step_stride,
             &plan_.x_strides[1], live, gemm.depth);
      gemm.rows += live;
    }
    gemm.a = {inputs.data, inputs.stride};
    return gemm;
  }

  Interval UnitsOf(int part) const {
    return Share(plan_.padded_units, part, plan_.unit_team.parts,
                 plan_.unit_granule);
  }

  // Runs `gemm` on the columns of `units`, in a matrix with `gates` gates.
  void Multiply(const Matrix& b, Gemm& gemm, int gates, Interval units,
                int part) const {
    gemm.columns = {units.first * gates, units.last * gates};
    gemm.out.stride = b.panels.columns;
    gemm.backwards = backwards_;
    cpu::Multiply(
        b, gemm, {},
        plan_.gemm_scratch.In(scratch_) + part * plan_.unit_part_bytes);
  }

  void MultiplyInputs(Gemm gemm, int part) const {
    gemm.out.data = gx_;
    gemm.bias = weights_.input_bias.floats();
    const Interval units = UnitsOf(part);
    if (!plan_.looks_ahead)
      return Multiply(weights_.w, gemm, InputGates(), units, part);
    // For lookahead the input weights are in panels of one vector.
    for (int64_t column = units.first * InputGates();
         column < units.last * InputGates(); column += routines_.lanes) {
      Multiply(weights_.w, gemm, 1, {column, column + routines_.lanes}, part);
    }
  }

  void MultiplyState(int64_t live, int part) const {
    Gemm gemm = {.rows = live,
                 .depth = outputs_,
                 .a = {h_.data, h_.stride},
                 .out = {plan_.gh.In(scratch_)},
                 .bias = weights_.hidden_bias.floats()};
    Multiply(weights_.r, gemm, HiddenGates(), UnitsOf(part), part);
  }

  void Project(int64_t live, float* out, Interval columns, int part) const {
    Gemm gemm = {.rows = live,
                 .depth = plan_.units,
                 .a = {plan_.middle.In(scratch_), plan_.padded_units},
                 .out = {out}};
    Multiply(weights_.projection, gemm, 1, columns, part);
  }

  int InputGates() const { return cell::GateCount(plan_.cell.kind); }
  int HiddenGates() const { return cell::HiddenGateCount(plan_.cell.kind); }

  // Runs a cell routine on the units of one part.
  void Sweep(decltype(Routines::cell) routine, const Step& step, float* next,
             int part) const {
    const auto [first, last] = UnitsOf(part);
    const int64_t stride = plan_.padded_units;
    const auto gates = [&](const float* data, int count) {
      return Rows<const float>{data + first * count, stride * count};
    };
    const float* peepholes = weights_.peepholes.floats();
    routine(plan_.cell,
            {.rows = step.live,
             .units = last - first,
             .gx = gates(step.gx, InputGates()),
             .gh = gates(plan_.gh.In(scratch_), HiddenGates()),
             .next = {next + first, stride},
             .c = {c_.data + first, stride},
             .h = {h_.data + first, stride},
             .candidate = {plan_.candidate.In(scratch_) + first, stride},
             .peepholes = {peepholes != nullptr ? peepholes + first : nullptr,
                           stride}});
  }

  // One step of the live rows, from `h_` to `next_`. `first_half` computes gh.
  template <typename FirstHalf>
  void Advance(const Step& step, const FirstHalf& first_half) const {
    const bool has_projection = weights_.projection.routines != nullptr;
    const bool resets = plan_.cell.kind == cell::kGruResetBefore;
    plan_.unit_team.Run(
        [this, step, has_projection, resets, &first_half](int part) {
          first_half(part);
          Sweep(resets ? routines_.gru_reset : routines_.cell, step,
                has_projection ? plan_.middle.In(scratch_) : next_.data, part);
        });
    if (!has_projection) return;
    plan_.unit_team.Run([this, step, resets](int part) {
      if (resets) {
        Project(step.live, plan_.candidate.In(scratch_), UnitsOf(part), part);
        Sweep(routines_.cell, step, next_.data, part);
      } else {
        Project(step.live, next_.data,
                Share(plan_.padded_outputs, part, plan_.unit_team.parts,
                      weights_.projection.PanelWidth()),
                part);
      }
    });
  }

  void FinishStep(int64_t t, int64_t live) {
    if (float* y = Operand(recurrence::kY); y != nullptr) {
      Scatter(y + t * plan_.y_strides[0], &plan_.y_strides[1], next_, live,
              outputs_);
    }
    // Copies the state of rows that have just ended, so both buffers hold it.
    if (const int64_t resting = last_live_ - live; resting > 0) {
      routines_.move({resting, outputs_, h_.stride, 1, h_.stride, 1},
                     next_[live], h_[live]);
    }
    last_live_ = live;
    SwapStates();
  }

  void SwapStates() {
    std::swap(h_, next_);
    // The panels that this step read last are still cached: start with them.
    backwards_ = !backwards_;
  }

  void RunBlock(Interval steps) {
    const Gemm inputs = InputRows(steps);
    const int64_t width = weights_.w.panels.columns;
    const float* gx = gx_ + (plan_.reverse ? inputs.rows * width : 0);
    for (int64_t i = 0; i < steps.last - steps.first; ++i) {
      const int64_t t = plan_.reverse ? steps.last - 1 - i : steps.first + i;
      const int64_t live = LiveAt(t);
      if (plan_.reverse) gx -= live * width;
      // Single steps also swap the order of the two matrices from run to run.
      const bool inputs_last = plan_.steps == 1 && backwards_;
      Advance({live, gx},
              [this, &inputs, live, begins = i == 0, inputs_last](int part) {
                if (begins && !inputs_last) MultiplyInputs(inputs, part);
                MultiplyState(live, part);
                if (begins && inputs_last) MultiplyInputs(inputs, part);
              });
      if (!plan_.reverse) gx += live * width;
      FinishStep(t, live);
    }
  }

  Lookahead LookAheadTo(Interval steps) const {
    if (!plan_.looks_ahead || steps.first == steps.last) return {};
    const Panels& w = weights_.w.panels;
    float* x = plan_.next_x.In(scratch_);
    routines_.move({w.depth, steps.last - steps.first, plan_.block_steps, 1,
                    plan_.x_strides[2], plan_.x_strides[0]},
                   x,
                   Operand(recurrence::kX) + steps.first * plan_.x_strides[0] +
                       first_row_ * plan_.x_strides[1]);
    return {x, w, weights_.input_bias.floats(), {next_gx_, w.columns}};
  }

  // Threads that split the units need a barrier after each step.
  void RunGemvOnTeam(const GemvLayer& block) const {
    for (int64_t t = 0; t < block.steps; ++t) {
      plan_.unit_team.Run([this, &block, t](int part) {
        GemvLayer step = block;
        step.steps = 1;
        step.share = UnitsOf(part);
        step.inputs.data = block.inputs[t];
        if (block.y.data != nullptr) step.y.data = block.y[t];
        step.lookahead.first_step = t;
        if (t % 2 != 0) {
          std::swap(step.h, step.next);
          step.backwards = !step.backwards;
        }
        // Overlaps the cache misses on the state that other cores wrote.
        for (int64_t i = 0; i < rows_ * plan_.padded_units; i += kMaxLanes)
          platform::Prefetch(step.h + i);
        plan_.gemv_layer(step);
      });
    }
  }

  void RunGemvBlock(Interval steps, bool is_first, Interval next_steps) {
    const int64_t count = steps.last - steps.first;
    const int64_t direction = plan_.reverse ? -1 : 1;
    const int64_t start = plan_.reverse ? steps.last - 1 : steps.first;
    GemvLayer layer = {.steps = count,
                       .rows = rows_,
                       .units = plan_.units,
                       .share = {0, plan_.padded_units},
                       .panels = weights_.r.floats(),
                       .bias = weights_.hidden_bias.floats(),
                       .h = h_.data,
                       .next = next_.data,
                       .c = c_.data,
                       .y_row = plan_.y_strides[1],
                       .backwards = backwards_,
                       .prefetches = plan_.prefetches,
                       .lookahead = LookAheadTo(next_steps)};
    if (float* y = Operand(recurrence::kY); y != nullptr) {
      layer.y = {y + start * plan_.y_strides[0] + first_row_ * layer.y_row,
                 direction * plan_.y_strides[0]};
    }
    if (plan_.gemv_inputs) {
      layer.input_row = plan_.x_strides[1];
      layer.inputs = {Operand(recurrence::kX) + start * plan_.x_strides[0] +
                          first_row_ * layer.input_row,
                      direction * plan_.x_strides[0]};
      layer.input_depth = weights_.w.panels.depth;
      layer.input_panels = weights_.w.floats();
      layer.input_bias = weights_.input_bias.floats();
    } else {
      if (is_first || !plan_.looks_ahead) {
        const Gemm inputs = InputRows(steps);
        plan_.unit_team.Run([&](int part) { MultiplyInputs(inputs, part); });
      }
      layer.input_row = weights_.w.panels.columns;
      const int64_t stride = rows_ * layer.input_row;
      layer.inputs = {gx_ + (start - steps.first) * stride, direction * stride};
    }
    plan_.unit_team.parts == 1 ? plan_.gemv_layer(layer) : RunGemvOnTeam(layer);
    if (plan_.looks_ahead) std::swap(gx_, next_gx_);
    if (count % 2 != 0) SwapStates();
  }

  const RecurrencePlan& plan_;
  const RecurrenceWeights& weights_;
  const Routines& routines_;
  void* const* data_;
  std::byte* scratch_;
  int64_t first_row_;
  int64_t rows_;
  int64_t outputs_;
  std::span<Sequence> sequences_;  // Empty without lengths.
  Rows<float> h_;
  Rows<float> next_;
  Rows<float> c_;
  float* gx_;
  float* next_gx_;
  int64_t last_live_ = rows_;
  bool backwards_;
};

}  // namespace

void Run(const RecurrencePlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt) {
  assert(plan.row_team.parts == 1 || plan.unit_team.parts == 1);
  assert(plan.gemv_layer == nullptr || data[recurrence::kLengths] == nullptr ||
         plan.batch <= plan.row_team.parts);
  for (const VariableWeight& weight : plan.variable_weights) {
    MatrixSource source = weight.source;
    source.data = data[weight.operand];
    std::byte* packed = weight.packed.In(scratch);
    Pack(source, weight.layout, packed);
    (plan.weights.*weight.matrix).panels =
        weight.layout.PanelsAt(source, packed);
  }
  plan.row_team.Run(
      [&](int part) {
        Runner(plan, data, Share(plan.batch, part, plan.row_team.parts),
               plan.row_parts.In(scratch) + part * plan.row_part_bytes)
            .Run(InterruptPoller(interrupt));
      },
      interrupt);
  if (plan.steps % 2 != 0) plan.backwards = !plan.backwards;
}

}  // namespace rnnvm::kernels::cpu
