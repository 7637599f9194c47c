// The table of ATen operators, for .pt2 and TorchScript. One lowering serves
// all overloads of a name. Each ops_*.cc file adds one family.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_OPS_OPERATORS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_OPS_OPERATORS_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/import/common/importer.h"
#include "compiler/import/pytorch/ops/call.h"

namespace rnnvm::compiler::torch {

using Lowering = std::function<Object(Call&)>;
using OperatorTable = OperatorSet<Lowering>::Table;

// Without the spellings that CallOperator() derives.
const OperatorTable& Operators();

bool IsOperator(const std::string& name);

// NAME_ writes the result of NAME into its first argument, and NAME_copy is
// NAME with a result that aliases nothing.
Object CallOperator(Heap& heap, const std::string& name, Arguments arguments);

void AddActivationOperators(OperatorTable& table);
void AddArithmeticOperators(OperatorTable& table);
void AddAttentionOperators(OperatorTable& table);
void AddComplexOperators(OperatorTable& table);
void AddCopyOperators(OperatorTable& table);
void AddCreationOperators(OperatorTable& table);
void AddIndexingOperators(OperatorTable& table);
void AddLayerOperators(OperatorTable& table);
void AddPropertyOperators(OperatorTable& table);
void AddRecurrentOperators(OperatorTable& table);
void AddReductionOperators(OperatorTable& table);
void AddSegmentOperators(OperatorTable& table);
void AddSpatialOperators(OperatorTable& table);
void AddSpectralOperators(OperatorTable& table);
void AddViewOperators(OperatorTable& table);

// Python's arithmetic on numbers shares the names of the tensor operators.
bool IsNumberOperator(const std::string& name);
// Whether such an operator gives no float for ints.
bool HasIntegerForm(const std::string& name);

// A Python number's value, if it is known while compiling.
std::optional<double> AsKnownReal(const Object& object);

// Empty unless this is such an operator, on integers or on known floats.
std::optional<Object> ComputeNumber(Heap& heap, const std::string& name,
                                    const Arguments& arguments);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_OPS_OPERATORS_H_
