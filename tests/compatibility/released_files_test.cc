// The frozen files use all of their format. tests/runtime runs them.

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "schema/format.h"
#include "schema/map_code.h"
#include "schema/opcodes.h"
#include "schema/operands.h"
#include "schema/program_generated.h"
#include "tests/support/command_test_base.h"

namespace rnnvm::testing {
namespace {

// The numbers that the files use, of each kind that a file can store.
struct Census {
  std::set<int64_t> versions, dtypes, opcodes, functions, activations, cells,
      reductions, scatters;
  // Whether some file sets each field that was added after format 1.
  std::map<std::string, bool> fields;

  void AddFields(const fb::Program& program) {
    const auto is_filled = [](const auto* list) {
      return list != nullptr && list->size() > 0;
    };
    fields["metadata"] |= is_filled(program.metadata());
    fields["hop"] |= program.hop() > 1;
    fields["delay"] |= program.delay() > 0;
    fields["state_hints"] |= is_filled(program.state_hints());
    fields["python_call"] |= is_filled(program.python_call());
    for (const fb::Instruction* each : *program.instructions())
      fields["layer"] |= each->layer() >= 0;
    for (const fb::Port* each : *program.outputs())
      fields["time_axis"] |= each->time_axis() >= 0;
    for (const fb::State* each : *program.states()) {
      fields["ties_rows"] |= each->ties_rows();
      fields["slides"] |= each->slides();
      fields["settled"] |= is_filled(each->settled());
    }
  }

  void Add(const fb::Program& program) {
    AddFields(program);
    versions.insert(program.format_version() - 1);
    for (const fb::Register* each : *program.registers())
      dtypes.insert(each->dtype());
    for (const fb::Instruction* each : *program.instructions()) {
      opcodes.insert(each->opcode());
      if (each->ints() != nullptr)
        Add(static_cast<Opcode>(each->opcode()), *each->ints());
    }
  }

  void Add(Opcode opcode, const flatbuffers::Vector<int64_t>& ints) {
    if (opcode == Opcode::kMap) {
      const MapCode code(schema::Attributes{{ints.data(), ints.size()}});
      for (size_t k = 0; k < code.size(); ++k)
        functions.insert(static_cast<int64_t>(code[k].function));
    } else if (opcode == Opcode::kRecurrence) {
      cells.insert(ints[cell::kKind]);
      activations.insert(ints[cell::kGate]);
    } else if (opcode == Opcode::kMatMul) {
      activations.insert(ints[matmul::kActivation]);
    } else if (opcode == Opcode::kReduce) {
      reductions.insert(ints[reduce::kKind]);
    } else if (opcode == Opcode::kScatter) {
      scatters.insert(ints[scatter::kMode]);
    }
  }
};

std::vector<int64_t> Missing(const std::set<int64_t>& used, int64_t count) {
  std::vector<int64_t> missing;
  for (int64_t number = 0; number < count; ++number) {
    if (!used.contains(number)) missing.push_back(number);
  }
  return missing;
}

// A new number needs a new format version, and files that use it.
TEST(ReleasedFiles, UseEveryNumberOfTheFormat) {
  Census used;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(
           RNNVM_SOURCE_DIR "/tests/compatibility")) {
    if (entry.path().filename() == "program.rvm")
      used.Add(*fb::GetProgram(Contents(entry.path()).data()));
  }
  using ::testing::IsEmpty;
  EXPECT_THAT(used.fields,
              ::testing::Each(::testing::Pair(::testing::_, true)));
  constexpr uint32_t kReleased = schema::kReleasedFormatVersion;
  for (const int64_t number : Missing(used.opcodes, 256)) {
    const schema::OpcodeInfo* info = schema::FindOpcode(number);
    EXPECT_TRUE(info == nullptr || info->record->since > kReleased)
        << "opcode " << number;
  }
  EXPECT_THAT(Missing(used.versions, schema::kReleasedFormatVersion),
              IsEmpty());
  for (const int64_t number : Missing(used.dtypes, kDTypeCount))
    EXPECT_GT(InfoOf(static_cast<DType>(number)).since, kReleased)
        << "type " << number;
  for (const int64_t number : Missing(used.functions, kFunctions.size()))
    EXPECT_GT(kFunctions[number].since, kReleased) << kFunctions[number].name;
  EXPECT_THAT(Missing(used.activations, kActivationNames.size()), IsEmpty());
  EXPECT_THAT(Missing(used.cells, cell::kKindCount), IsEmpty());
  EXPECT_THAT(Missing(used.reductions, reduce::kKindCount), IsEmpty());
  EXPECT_THAT(Missing(used.scatters, scatter::kModeCount), IsEmpty());
}

}  // namespace
}  // namespace rnnvm::testing
