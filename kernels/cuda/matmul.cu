#include <cstdint>
#include <optional>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/reference/scalar_math.h"

namespace rnnvm::kernels::cuda {
namespace {

// Nothing if cuBLAS cannot address the tensor as it is.
std::optional<Matrices> MatricesOf(const Tensor& tensor) {
  if (tensor.dtype != DType::kF32) return std::nullopt;
  Matrices matrices = {static_cast<float*>(tensor.data)};
  int64_t batch = 1;
  for (int axis = tensor.rank - 3; axis >= 0; --axis) {
    if (tensor.sizes[axis] == 1) continue;
    if (batch == 1) matrices.batch_stride = tensor.strides[axis];
    if (tensor.strides[axis] < 0 ||
        tensor.strides[axis] != batch * matrices.batch_stride)
      return std::nullopt;
    batch *= tensor.sizes[axis];
  }
  for (const bool transposed : {false, true}) {
    const int inner = tensor.rank - (transposed ? 2 : 1);
    const int outer = tensor.rank - (transposed ? 1 : 2);
    matrices.transposed = transposed;
    matrices.stride =
        tensor.sizes[outer] == 1 ? tensor.sizes[inner] : tensor.strides[outer];
    const bool contiguous =
        tensor.sizes[inner] == 1 || tensor.strides[inner] == 1;
    if (contiguous && matrices.stride >= tensor.sizes[inner] &&
        matrices.stride <= INT32_MAX)
      return matrices;
  }
  return std::nullopt;
}

// Without the leading axes, if they only repeat one matrix.
Tensor WithoutRepeats(Tensor tensor) {
  const int leading = tensor.rank - 2;
  for (int axis = 0; axis < leading; ++axis) {
    if (tensor.sizes[axis] != 1 && tensor.strides[axis] != 0) return tensor;
  }
  tensor.sizes = {tensor.sizes[leading], tensor.sizes[leading + 1]};
  tensor.strides = {tensor.strides[leading], tensor.strides[leading + 1]};
  tensor.rank = 2;
  return tensor;
}

// Whether cuBLAS can write straight into `out`.
bool IsWritable(const Tensor& out) {
  const std::optional<Matrices> matrices = MatricesOf(out);
  if (!matrices || matrices->transposed) return false;
  return CountOf(out, 0, out.rank - 2) == 1 ||
         matrices->batch_stride >= matrices->stride * out.sizes[out.rank - 2];
}

struct Epilogue {
  __device__ void operator()(int64_t i) const {
    float value = gemm.present ? ElementAt(gemm, OffsetOf(gemm, i)) : 0;
    if (bias.present) value += At(bias, i % bias.sizes[0]);
    if (addend.present) value += ElementAt(addend, OffsetOf(addend, i));
    ElementAt(out, OffsetOf(out, i)) = Activate(activation, value);
  }

  Tensor out;
  Tensor gemm;
  Tensor bias;
  Tensor addend;
  Activation activation;
};

}  // namespace

Tensor Multiplicand(const Tensor& b, const Tensor& scales, Launcher& launcher) {
  if (!b.present || b.Count() == 0) return b;
  const Tensor distinct = WithoutRepeats(b);
  return MatricesOf(distinct) ? distinct : launcher.Dense(distinct, scales);
}

void Multiply(const Tensor& out, const Tensor& a, const Tensor& b,
              Launcher& launcher) {
  if (out.Count() == 0) return;
  GemmShape shape = {out.sizes[out.rank - 2], out.sizes[out.rank - 1],
                     a.sizes[a.rank - 1], CountOf(out, 0, out.rank - 2)};
  // cuBLAS may leave the result unwritten if there is nothing to sum.
  if (shape.depth == 0) return ForEach(launcher, out.Count(), Epilogue{out});

  const Matrices right = *MatricesOf(b);
  const Matrices result = *MatricesOf(out);
  std::optional<Matrices> left = MatricesOf(a);
  const auto stacks = [&](const Matrices& x) {
    return !x.transposed &&
           (shape.rows == 1
                ? x.batch_stride >= shape.depth && x.batch_stride <= INT32_MAX
                : x.batch_stride == shape.rows * x.stride);
  };
  // With one b, a single tall GEMM is much faster than a batch of short ones.
  const bool tall = shape.batch > 1 && b.rank == 2 &&
                    shape.batch * shape.rows <= INT32_MAX &&
                    result.batch_stride == shape.rows * result.stride;
  if (!left || (tall && !stacks(*left)))
    left = MatricesOf(launcher.Dense(a, {}));
  if (tall) {
    if (shape.rows == 1) left->stride = left->batch_stride;
    shape = {shape.batch * shape.rows, shape.columns, shape.depth};
  }
  launcher.Gemm(shape, result, *left, right);
}

void MatMul(const Call& call, Launcher& launcher) {
  const Tensor& out = call.tensors[matmul::kOut];
  if (out.Count() == 0) return;
  const bool in_place = IsWritable(out);
  const Epilogue epilogue = {
      out, in_place ? out : launcher.Scratch(out), call.tensors[matmul::kBias],
      call.tensors[matmul::kAddend],
      call.ActivationAt(matmul::kActivation, matmul::kAlpha)};
  Multiply(epilogue.gemm, call.tensors[matmul::kA],
           Multiplicand(call.tensors[matmul::kB], call.tensors[matmul::kScale],
                        launcher),
           launcher);
  if (!in_place || epilogue.bias.present || epilogue.addend.present ||
      epilogue.activation.kind != ActivationKind::kIdentity) {
    ForEach(launcher, out.Count(), epilogue);
  }
}

}  // namespace rnnvm::kernels::cuda
