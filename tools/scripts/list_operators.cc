// Prints docs/operators.md.

#include <iostream>

#include "compiler/import/import.h"

int main() { std::cout << rnnvm::compiler::OperatorPage(); }
