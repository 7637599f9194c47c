// Reading, converting and computing the contents of constants.

#ifndef RNNVM_COMPILER_IR_CONSTANTS_H_
#define RNNVM_COMPILER_IR_CONSTANTS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <vector>

#include "compiler/ir/graph.h"

namespace rnnvm::ir {

std::vector<int64_t> DenseStrides(const std::vector<int64_t>& sizes);

std::vector<int64_t> SizesOf(const Tensor& tensor);

// A row-major view of `data`.
Tensor DenseTensor(const void* data, DType dtype,
                   const std::vector<int64_t>& sizes);

// Writes the elements to `out` in row-major order, as `dtype`.
void ConvertElements(const Tensor& from, DType dtype, void* out);

template <typename T>
std::vector<T> ReadElements(const Tensor& tensor) {
  static_assert(std::is_floating_point_v<T> || std::is_same_v<T, int64_t>);
  constexpr DType kFloat = std::is_same_v<T, float> ? DType::kF32 : DType::kF64;
  std::vector<T> elements(tensor.Count());
  ConvertElements(tensor, std::is_integral_v<T> ? DType::kI64 : kFloat,
                  elements.data());
  return elements;
}

// The tensor with each repeating axis cut to one position.
Tensor WithoutRepeats(Tensor tensor);

// The value of every element, if there is just one and a double holds it.
std::optional<double> UniformElement(const Tensor& tensor);

// A constant that owns these dense elements, of type `stored`.
Value MakeConstant(Graph& graph, DType dtype, DType stored,
                   const std::vector<int64_t>& sizes,
                   std::vector<std::byte> bytes);

// The constant seen through a view of constants, sharing its bytes.
std::optional<Value> FoldView(Graph& graph, Value constant,
                              const ViewSpec& spec);

// The operands of a kernel node in the order of its primitive, from tensors
// that stand for its outputs and its inputs.
std::vector<Tensor> KernelOperands(const Node& node,
                                   std::vector<Tensor> outputs,
                                   const std::vector<Tensor>& inputs);

// The node's outputs, if all that it reads is constant and it is cheap enough.
// A kernel's fault, or operands that break its shape rule, are left for the
// program to report.
std::optional<std::vector<Value>> Fold(Graph& graph, const Node& node,
                                       const std::vector<DType>& dtypes,
                                       const std::vector<Shape>& shapes);

}  // namespace rnnvm::ir

#endif  // RNNVM_COMPILER_IR_CONSTANTS_H_
