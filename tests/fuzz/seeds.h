// The sound inputs that fuzzing starts from.

#ifndef RNNVM_TESTS_FUZZ_SEEDS_H_
#define RNNVM_TESTS_FUZZ_SEEDS_H_

#include <string>
#include <vector>

#include "rnnvm/rnnvm.hpp"

namespace rnnvm::fuzz {

std::vector<std::string> ProgramSeeds();
std::vector<std::string> OnnxSeeds();
std::vector<std::string> ExportedSeeds();
std::vector<std::string> ScriptSeeds();
std::vector<std::string> KerasSeeds();
std::vector<std::string> AmpSeeds();
std::vector<std::string> NumpySeeds();

// Each is one byte that indexes StatefulPrograms(), then a saved state or row.
std::vector<std::string> StateSeeds();
const std::vector<Program>& StatefulPrograms();

}  // namespace rnnvm::fuzz

#endif  // RNNVM_TESTS_FUZZ_SEEDS_H_
