// The reference page of supported operators, made from the importers' tables.

#ifndef RNNVM_COMPILER_IMPORT_OPERATOR_PAGE_H_
#define RNNVM_COMPILER_IMPORT_OPERATOR_PAGE_H_

#include <string>

namespace rnnvm::compiler {

// The text of docs/operators.md.
std::string OperatorPage();

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_OPERATOR_PAGE_H_
