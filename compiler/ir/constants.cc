#include "compiler/ir/constants.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <utility>

#include "kernels/reference/kernels.h"
#include "kernels/reference/shape_rules.h"

namespace rnnvm::ir {
namespace {

using kernels::Tensor;

// Folding may grow a constant to this size, or to twice what it reads.
constexpr double kFreeElements = 1 << 20;
constexpr double kMostMultiplies = 1 << 27;

void CopyElements(const Tensor& to, const Tensor& from) {
  const std::array tensors = {to, from};
  kernels::reference::Copy({.tensors = tensors});
}

double CountOf(const std::vector<int64_t>& sizes) {
  double count = 1;
  for (const int64_t size : sizes) count *= static_cast<double>(size);
  return count;
}

// Null unless the window is constant and lies inside the tensor.
std::optional<Tensor> Through(const Tensor& source, const Window& window,
                              int64_t& offset) {
  const auto starts = AsConstants(window.starts);
  if (!starts) return std::nullopt;
  Tensor view = source;
  view.rank = static_cast<int>(window.axes.size());
  std::vector<double> low(starts->begin(), starts->end());
  std::vector<double> high = low;
  for (int k = 0; k < view.rank; ++k) {
    const Window::Axis& axis = window.axes[k];
    if (!axis.size.IsConstant() || !axis.step.IsConstant()) return std::nullopt;
    view.sizes[k] = axis.size.constant_term();
    view.strides[k] = 0;
    if (axis.source < 0 || view.sizes[k] <= 1) continue;
    const int64_t step = axis.step.constant_term();
    (step < 0 ? low : high)[axis.source] +=
        static_cast<double>(step) * static_cast<double>(view.sizes[k] - 1);
    view.strides[k] = (axis.step * source.strides[axis.source]).constant_term();
  }
  offset = 0;
  if (view.Count() == 0) return view;
  for (int axis = 0; axis < source.rank; ++axis) {
    if (low[axis] < 0 ||
        high[axis] >= static_cast<double>(source.sizes[axis])) {
      return std::nullopt;
    }
    offset += (*starts)[axis] * source.strides[axis];
  }
  view.data = static_cast<std::byte*>(view.data) + offset * SizeOf(view.dtype);
  return view;
}

kernels::Fault RunReference(Opcode opcode, const kernels::Call& call) {
  switch (opcode) {
#define X(name, ...)    \
  case Opcode::k##name: \
    return kernels::reference::name(call);
    RNNVM_KERNEL_OPCODES(X)
#undef X
    default:
      return {.kind = kernels::Fault::Kind::kRange};
  }
}

// The IR keeps a matrix that the whole batch shares at rank 2, and the
// primitive wants equal ranks.
void RepeatOverBatch(Tensor& matrix, const Tensor& product) {
  if (matrix.rank != 2) return;
  const Tensor shared = matrix;
  matrix.rank = product.rank;
  matrix.sizes = product.sizes;
  matrix.strides = {};
  std::copy_n(shared.sizes.begin(), 2, &matrix.sizes[matrix.rank - 2]);
  std::copy_n(shared.strides.begin(), 2, &matrix.strides[matrix.rank - 2]);
}

bool RunKernel(const Node& node, const std::vector<Tensor>& outputs) {
  const auto scalars = AsConstants(node.scalars);
  if (!scalars) return false;
  std::vector<Tensor> tensors = outputs;
  const bool updates = schema::InfoOf(node.opcode).tensors[0] == 'u';
  if (updates) CopyElements(outputs[0], node.inputs[0].AsTensor());
  for (size_t k = updates ? 1 : 0; k < node.inputs.size(); ++k) {
    tensors.push_back(node.inputs[k].AsTensor());
  }
  if (node.Is(Opcode::kMatMul))
    RepeatOverBatch(tensors[kernels::matmul::kB], outputs[0]);
  const kernels::Call call = {tensors, *scalars, node.ints, node.floats};
  return FollowsShapeRules(node.opcode, call) &&
         RunReference(node.opcode, call).ok();
}

bool Evaluate(const Node& node, const std::vector<Tensor>& outputs) {
  if (node.op == Op::kKernel) return RunKernel(node, outputs);
  Tensor out = outputs[0];
  const Tensor first = node.inputs[0].AsTensor();
  if (node.op == Op::kConcat) {
    const int64_t axis = node.ints[0];
    for (const Value input : node.inputs) {
      out.sizes[axis] = input.AsTensor().sizes[axis];
      CopyElements(out, input.AsTensor());
      out.data = static_cast<std::byte*>(out.data) +
                 out.sizes[axis] * out.strides[axis] * SizeOf(out.dtype);
    }
    return true;
  }
  ConvertElements(first, out.dtype, out.data);
  if (node.op == Op::kReshape) return true;
  int64_t offset = 0;
  const std::optional<Tensor> region = Through(out, node.window, offset);
  if (region) CopyElements(*region, node.inputs[1].AsTensor());
  return region.has_value();
}

// The arithmetic for each element of the output, roughly.
double WorkPerElement(const Node& node) {
  if (node.op != Op::kKernel) return 1;
  const auto count = [&](int k) {
    return static_cast<double>(node.inputs[k].AsTensor().Count());
  };
  const auto size = [&](int k, int axis) {
    return std::max(
        1.0, static_cast<double>(node.inputs[k].dim(axis).constant_term()));
  };
  switch (node.opcode) {
    case Opcode::kMatMul:
    case Opcode::kTopK:
      return size(0, -1);
    case Opcode::kConv:
      return count(1) / size(1, 0);
    case Opcode::kConvTranspose:
      return count(1) / size(1, 1);
    case Opcode::kPool:
      return size(0, -1) * size(0, -2);
    default:
      return 1;
  }
}

}  // namespace

std::vector<int64_t> DenseStrides(const std::vector<int64_t>& sizes) {
  std::vector<int64_t> strides(sizes.size());
  uint64_t stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0; stride *= sizes[axis]) {
    strides[axis] = static_cast<int64_t>(stride);
  }
  return strides;
}

Tensor DenseTensor(const void* data, DType dtype,
                   const std::vector<int64_t>& sizes) {
  Tensor tensor = {.data = const_cast<void*>(data),
                   .dtype = dtype,
                   .present = true,
                   .rank = static_cast<int>(sizes.size())};
  std::ranges::copy(sizes, tensor.sizes.begin());
  std::ranges::copy(DenseStrides(sizes), tensor.strides.begin());
  return tensor;
}

void ConvertElements(const Tensor& from, DType dtype, void* out) {
  const std::array tensors = {
      DenseTensor(out, dtype,
                  {from.sizes.begin(), from.sizes.begin() + from.rank}),
      from};
  if (dtype == from.dtype) {
    CopyElements(tensors[0], from);
    return;
  }
  const std::array domain = {static_cast<int64_t>(
      IsFloat(dtype) || IsFloat(from.dtype) ? kernels::Domain::kDouble
                                            : kernels::Domain::kInteger)};
  kernels::reference::Map({.tensors = tensors, .ints = domain});
}

Tensor WithoutRepeats(Tensor tensor) {
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.strides[axis] == 0) {
      tensor.sizes[axis] = std::min<int64_t>(tensor.sizes[axis], 1);
    }
  }
  return tensor;
}

std::optional<double> UniformElement(const Tensor& tensor) {
  constexpr int64_t kMostScanned = 1 << 14;
  constexpr double kLargestExact = 0x1p53 - 1;
  const Tensor distinct = WithoutRepeats(tensor);
  if (distinct.Count() == 0 || distinct.Count() > kMostScanned) return {};
  const std::vector<double> elements = ReadElements<double>(distinct);
  const double first = elements[0];
  const auto differs = [&](double x) {
    return std::bit_cast<uint64_t>(x) != std::bit_cast<uint64_t>(first);
  };
  if (std::ranges::any_of(elements, differs) ||
      (!IsFloat(tensor.dtype) && std::abs(first) > kLargestExact)) {
    return std::nullopt;
  }
  return first;
}

Value MakeConstant(Graph& graph, DType dtype, DType stored,
                   const std::vector<int64_t>& sizes,
                   std::vector<std::byte> bytes) {
  const Value value = graph.NewValue(dtype, Shape(sizes.begin(), sizes.end()));
  value.data()->constant = ConstantData{
      std::make_shared<const std::vector<std::byte>>(std::move(bytes)), stored,
      0, DenseStrides(sizes)};
  return value;
}

std::optional<Value> FoldView(Graph& graph, Value constant,
                              const Window& window) {
  std::optional<ConstantData> data = constant.data()->constant;
  const auto sizes = AsConstants(window.shape());
  if (!data || !sizes || CountOf(*sizes) > kMaxConstantElements) return {};
  int64_t offset = 0;
  const auto view = Through(constant.AsTensor(), window, offset);
  if (!view) return std::nullopt;
  data->offset += offset;
  data->strides = {view->strides.begin(), view->strides.begin() + view->rank};
  const Value value = graph.NewValue(constant.dtype(), window.shape());
  value.data()->constant = std::move(data);
  return value;
}

std::optional<std::vector<Value>> Fold(Graph& graph, const Node& node,
                                       const std::vector<DType>& dtypes,
                                       const std::vector<Shape>& shapes) {
  const bool moves = node.op == Op::kReshape || node.op == Op::kConcat ||
                     node.op == Op::kUpdate;
  if (!moves && (node.op != Op::kKernel || node.Is(Opcode::kRecurrence))) {
    return std::nullopt;
  }
  double held = 0;
  double read = 0;
  for (const Value input : node.inputs) {
    if (!input) continue;
    if (!input.is_constant()) return std::nullopt;
    held += static_cast<double>(WithoutRepeats(input.AsTensor()).Count());
    read += static_cast<double>(input.AsTensor().Count());
  }
  std::vector<std::vector<std::byte>> buffers;
  std::vector<Tensor> outputs;
  for (size_t k = 0; k < shapes.size(); ++k) {
    const auto sizes = AsConstants(shapes[k]);
    if (!sizes) return std::nullopt;
    const double count = CountOf(*sizes);
    if (count > std::max(kFreeElements, 2 * held) ||
        count > kMaxConstantElements ||
        std::max(count * WorkPerElement(node), read / 4) > kMostMultiplies) {
      return std::nullopt;
    }
    const DType stored = StorageType(dtypes[k]);
    graph.fold_allowance.operations -=
        std::max(count * WorkPerElement(node), read);
    graph.fold_allowance.bytes -= count * static_cast<double>(SizeOf(stored));
    if (graph.fold_allowance.is_spent()) return std::nullopt;
    buffers.emplace_back(static_cast<size_t>(count) * SizeOf(stored));
    outputs.push_back(DenseTensor(buffers.back().data(), stored, *sizes));
  }
  if (!Evaluate(node, outputs)) return std::nullopt;
  std::vector<Value> values;
  for (size_t k = 0; k < shapes.size(); ++k) {
    const Tensor& out = outputs[k];
    values.push_back(
        MakeConstant(graph, dtypes[k], out.dtype,
                     {out.sizes.begin(), out.sizes.begin() + out.rank},
                     std::move(buffers[k])));
  }
  return values;
}

}  // namespace rnnvm::ir
