#include "compiler/ir/constants.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <utility>

#include "kernels/reference/kernels.h"
#include "schema/map_code.h"

namespace rnnvm::ir {
namespace {

// Folding may grow a constant to this size, or to twice what it reads.
constexpr double kFreeElements = 1 << 20;
constexpr double kMostWork = 1 << 29;
// A larger constant must be stored in the model.
constexpr double kMostComputedElements = 1 << 28;

bool IsDense(const Tensor& tensor) {
  int64_t stride = 1;
  for (int axis = tensor.rank; axis-- > 0; stride *= tensor.sizes[axis]) {
    if (tensor.sizes[axis] != 1 && tensor.strides[axis] != stride) return false;
  }
  return true;
}

void CopyElements(const Tensor& to, const Tensor& from) {
  if (IsDense(to) && IsDense(from)) {
    std::copy_n(static_cast<const std::byte*>(from.data),
                from.Count() * SizeOf(from.dtype),
                static_cast<std::byte*>(to.data));
    return;
  }
  const std::array tensors = {to, from};
  kernels::reference::Copy({.tensors = tensors});
}

double CountOf(const std::vector<int64_t>& sizes) {
  double count = 1;
  for (const int64_t size : sizes) count *= static_cast<double>(size);
  return count;
}

// Null unless the view is constant and lies inside the tensor.
std::optional<Tensor> Through(const Tensor& source, const ViewSpec& spec,
                              int64_t& offset) {
  const auto starts = AsConstants(spec.starts);
  if (!starts) return std::nullopt;
  Tensor view = source;
  view.rank = static_cast<int>(spec.axes.size());
  std::vector<double> low(starts->begin(), starts->end());
  std::vector<double> high = low;
  for (int k = 0; k < view.rank; ++k) {
    const ViewSpec::Axis& axis = spec.axes[k];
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

bool MoveElements(const Node& node, Tensor out) {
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
  const std::optional<Tensor> region = Through(out, node.spec, offset);
  if (region) CopyElements(*region, node.inputs[1].AsTensor());
  return region.has_value();
}

// Gives the outputs memory and computes them, unless that is too much work.
bool Evaluate(Graph& graph, const Node& node, std::vector<Tensor>& outputs,
              std::vector<std::vector<std::byte>>& buffers) {
  std::vector<Tensor> inputs;
  for (const Value input : node.inputs) inputs.push_back(input.AsTensor());
  const auto scalars = AsConstants(node.scalars);
  if (!scalars) return false;
  const bool is_kernel = node.op == Op::kKernel;
  std::vector<Tensor> operands =
      is_kernel ? KernelOperands(node, outputs, inputs) : outputs;
  const Call call = {operands, *scalars, node.ints, node.floats};
  if (is_kernel && !node.record().has_valid_shapes(call)) return false;
  const double work = is_kernel ? TotalWork(node.record(), call)
                                : 2 * static_cast<double>(outputs[0].Count());
  if (work > kMostWork) return false;
  // A multiply-add, or a read and its write, is one operation.
  graph.fold_allowance.operations -= work / 2;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const int64_t bytes = outputs[k].Count() * SizeOf(outputs[k].dtype);
    graph.fold_allowance.bytes -= static_cast<double>(bytes);
    if (graph.fold_allowance.is_spent()) return false;
    operands[k].data = outputs[k].data = buffers.emplace_back(bytes).data();
  }
  if (!is_kernel) return MoveElements(node, outputs[0]);
  for (int k = 0; k < CountLeading(node.record(), "u"); ++k)
    CopyElements(outputs[k], inputs[k]);
  return kernels::reference::KernelFor(node.opcode)(call).ok();
}

}  // namespace

std::vector<Tensor> KernelOperands(const Node& node,
                                   std::vector<Tensor> outputs,
                                   const std::vector<Tensor>& inputs) {
  // An optional tensor that is updated has an output only if it has an input.
  for (int k = 0; k < CountLeading(node.record(), "uU"); ++k)
    outputs[k].present = inputs[k].present;
  outputs.insert(outputs.end(),
                 inputs.begin() + (std::ssize(outputs) - node.first_input()),
                 inputs.end());
  if (node.Is(Opcode::kMatMul))
    RepeatOverBatch(outputs[matmul::kB], outputs[matmul::kOut]);
  return outputs;
}

std::vector<int64_t> DenseStrides(const std::vector<int64_t>& sizes) {
  std::vector<int64_t> strides(sizes.size());
  uint64_t stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0; stride *= sizes[axis]) {
    strides[axis] = static_cast<int64_t>(stride);
  }
  return strides;
}

std::vector<int64_t> SizesOf(const Tensor& tensor) {
  return {tensor.sizes.begin(), tensor.sizes.begin() + tensor.rank};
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
  const std::array tensors = {DenseTensor(out, dtype, SizesOf(from)), from};
  if (dtype == from.dtype) {
    CopyElements(tensors[0], from);
    return;
  }
  const bool has_floats = IsFloat(dtype) || IsFloat(from.dtype);
  kernels::reference::Map(
      {.tensors = tensors,
       .ints = MapEncoder(has_floats ? Domain::kDouble : Domain::kInteger, 1)
                   .ints});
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
                              const ViewSpec& spec) {
  std::optional<ConstantData> data = constant.data()->constant;
  const auto sizes = AsConstants(spec.shape());
  if (!data || !sizes ||
      CountOf(*sizes) >
          std::max<double>(kMostComputedElements, constant.AsTensor().Count()))
    return {};
  int64_t offset = 0;
  const auto view = Through(constant.AsTensor(), spec, offset);
  if (!view) return std::nullopt;
  data->offset += offset;
  data->strides = {view->strides.begin(), view->strides.begin() + view->rank};
  const Value value = graph.NewValue(constant.dtype(), spec.shape());
  value.data()->constant = std::move(data);
  return value;
}

std::optional<std::vector<Value>> Fold(Graph& graph, const Node& node,
                                       const std::vector<DType>& dtypes,
                                       const std::vector<Shape>& shapes) {
  const bool moves = node.op == Op::kReshape || node.op == Op::kConcat ||
                     node.op == Op::kUpdate;
  if (!moves && (node.op != Op::kKernel ||
                 kernels::reference::KernelFor(node.opcode) == nullptr)) {
    return std::nullopt;
  }
  double held = 0;
  for (const Value input : node.inputs) {
    if (!input) continue;
    if (!input.is_constant()) return std::nullopt;
    held += static_cast<double>(WithoutRepeats(input.AsTensor()).Count());
  }
  std::vector<std::vector<std::byte>> buffers;
  std::vector<Tensor> outputs;
  for (size_t k = 0; k < shapes.size(); ++k) {
    const auto sizes = AsConstants(shapes[k]);
    if (!sizes) return std::nullopt;
    const double count = CountOf(*sizes);
    if (count > std::max(kFreeElements, 2 * held) ||
        count > kMostComputedElements)
      return std::nullopt;
    outputs.push_back(DenseTensor(nullptr, StorageType(dtypes[k]), *sizes));
  }
  if (!Evaluate(graph, node, outputs, buffers)) return std::nullopt;
  std::vector<Value> values;
  for (size_t k = 0; k < shapes.size(); ++k) {
    const Tensor& out = outputs[k];
    values.push_back(MakeConstant(graph, dtypes[k], out.dtype, SizesOf(out),
                                  std::move(buffers[k])));
  }
  return values;
}

}  // namespace rnnvm::ir
