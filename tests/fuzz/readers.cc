#include "tests/fuzz/readers.h"

#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/compile.h"
#include "schema/format.h"
#include "schema/program_generated.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/seeds.h"
#include "tests/support/model_files.h"
#include "tools/cli/conversion.h"
#include "tools/cli/numpy_format.h"

namespace rnnvm::fuzz {
namespace {

std::span<const std::byte> BytesOf(const std::string& text) {
  return std::as_bytes(std::span(text));
}

// Picks options that vary from input to input, and are the same on a replay.
size_t VariantOf(const std::string& bytes) {
  return schema::Checksum(BytesOf(bytes));
}

std::string ReadProgram(const std::string& bytes) {
  std::vector<std::byte> file(BytesOf(bytes).begin(), BytesOf(bytes).end());
  flatbuffers::Verifier structure(reinterpret_cast<const uint8_t*>(file.data()),
                                  file.size());
  if (file.size() >= 8 && fb::VerifyProgramBuffer(structure))
    schema::Seal(file);
  const Result<Program> program = Program::FromBytes(file);
  return program ? Exercise(*program, VariantOf(bytes)) : "";
}

std::string ReadState(const std::string& bytes) {
  if (bytes.size() <= sizeof(uint64_t)) return "";
  const Program& program = StatefulPrograms()[static_cast<uint8_t>(bytes[0]) %
                                              StatefulPrograms().size()];
  std::vector<std::byte> saved(BytesOf(bytes).begin() + 1,
                               BytesOf(bytes).end());
  const size_t contents = saved.size() - sizeof(uint64_t);
  const uint64_t checksum = schema::Checksum(std::span(saved).first(contents));
  std::memcpy(&saved[contents], &checksum, sizeof checksum);

  Context context = LimitedContext(program, 0);
  std::string problems =
      VariantOf(bytes) % 2 == 0 ? RunOnce(program, context, 3) : "";
  const auto before = context.SaveState();
  if (!context.RestoreState(saved) && !context.RestoreRow(1, saved))
    return *context.SaveState() == *before ? "" : "a refused state was applied";
  if (const auto row = context.SaveRow(1)) (void)context.RestoreRow(0, *row);
  (void)context.ResetRow(1);
  (void)context.Clone();
  return problems + RunOnce(program, context, 3);
}

compiler::Options OptionsFor(const std::string& bytes) {
  const size_t variant = VariantOf(bytes) >> 32;
  compiler::Options options;
  options.inputs = absl::StrSplit(testing::Unzip(bytes)[kInputsMember], '\n',
                                  absl::SkipEmpty());
  options.stream = variant % 11 == 0;
  options.dump_ir = variant % 13 == 0;
  if (variant % 7 < 3)
    options.unroll = static_cast<compiler::Unroll>(variant % 7);
  if (variant % 5 < 4)
    options.weights = static_cast<compiler::WeightType>(variant % 5);
  return options;
}

std::string ReadModel(const std::string& bytes) {
  // A folder of its own, since a model may name external data beside it.
  const std::filesystem::path folder = std::filesystem::temp_directory_path() /
                                       absl::StrCat("rnnvm_fuzz_", getpid());
  std::filesystem::create_directory(folder);
  std::ofstream(folder / "model", std::ios::binary) << bytes;
  const auto compiled =
      compiler::CompileFile(folder / "model", OptionsFor(bytes));
  std::filesystem::remove_all(folder);
  if (!compiled.ok()) {
    return absl::IsInternal(compiled.status()) ? compiled.status().ToString()
                                               : "";
  }
  const Result<Program> program =
      Program::FromBytes(BytesOf(compiled->program));
  if (!program)
    return absl::StrCat("the compiler's output is refused: ",
                        program.message());
  return Exercise(*program, VariantOf(bytes));
}

std::string ReadNumpy(const std::string& bytes) {
  const absl::StatusOr<cli::Arrays> arrays = cli::DecodeArrays(bytes);
  if (!arrays.ok()) return "";
  for (cli::Array array : *arrays) {
    cli::ToText(array);
    const absl::StatusOr<cli::Array> again =
        cli::DecodeNpy(cli::EncodeNpy(array));
    if (!again.ok() || again->shape != array.shape ||
        again->bytes != array.bytes)
      return "an array does not survive being written";
    cli::Convert(array, static_cast<rnnvm_dtype>(VariantOf(bytes) % 8))
        .IgnoreError();
  }
  return "";
}

}  // namespace

std::span<const Reader> Readers() {
  // The kinds of archive differ in the members that the fuzzer changes.
  static constexpr std::array<Reader, 9> kReaders = {{
      {"program", ReadProgram, ProgramSeeds},
      {"state", ReadState, StateSeeds},
      {"onnx", ReadModel, OnnxSeeds},
      {"pt2", ReadModel, ExportedSeeds},
      {"pickle", ReadModel, ScriptSeeds},
      {"script", ReadModel, ScriptSeeds},
      {"keras", ReadModel, KerasSeeds},
      {"amp", ReadModel, AmpSeeds},
      {"numpy", ReadNumpy, NumpySeeds},
  }};
  return kReaders;
}

}  // namespace rnnvm::fuzz
