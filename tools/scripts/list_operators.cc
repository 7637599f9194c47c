// Prints docs/operators.md.

#include <iostream>

#include "compiler/import/operator_page.h"

int main() { std::cout << rnnvm::compiler::OperatorPage(); }
