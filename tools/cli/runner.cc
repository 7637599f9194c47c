#include "tools/cli/runner.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/compile.h"
#include "compiler/import/common/file.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/detect_format.h"
#include "tools/cli/conversion.h"
#include "tools/cli/numpy_format.h"
#include "tools/cli/progress.h"
#include "tools/cli/sound.h"
#include "tools/cli/text.h"

namespace rnnvm::cli {
namespace {

bool HasCompileFlags(const compiler::Options& options) {
  return !options.inputs.empty() || !options.binds.empty() ||
         !options.states.empty() || !options.metadata.empty() ||
         options.stream || options.delay != 0 || options.ragged ||
         options.unroll != compiler::Unroll::kAuto ||
         options.weights != compiler::WeightType::kAuto ||
         !options.layer_weights.empty() || !options.keep_outputs.empty() ||
         !options.method.empty();
}

std::string InputFlagFor(const Array& array, bool steps) {
  const auto first = array.shape.begin() + (steps && !array.shape.empty());
  // NumPy makes doubles unless told otherwise, and models take floats.
  const rnnvm_dtype dtype = array.dtype == RNNVM_F64 ? RNNVM_F32 : array.dtype;
  return absl::StrCat(array.name, array.name.empty() ? "" : "=",
                      absl::StrJoin(first, array.shape.end(), ","), ":",
                      rnnvm_dtype_name(dtype));
}

absl::StatusOr<std::string> ProgramBytes(compiler::File file, Flags flags,
                                         const Arrays& given, const Io& io) {
  if (compiler::IsCompiledProgram(file.bytes) || file.path.ends_with(".rvm")) {
    if (!HasCompileFlags(flags.compile)) return std::move(file.bytes);
    return Invalid(
        "'", file.path,
        "' is compiled already. Give the compiler's flags to 'rnnvm compile'.");
  }
  // A stream needs a dynamic length, and state takes inputs out of the order.
  // A sound does not tell the model's layout.
  if (flags.compile.inputs.empty() && !flags.compile.stream &&
      std::ranges::none_of(given, &Array::IsSound)) {
    flags.compile.types_are_examples = true;
    for (const Array& array : given) {
      if (array.name.empty() && !flags.compile.states.empty()) continue;
      flags.compile.inputs.push_back(InputFlagFor(array, flags.steps));
    }
  }
  return CompileModel(std::move(file), flags.compile, io);
}

// numpy.savez calls arrays that have no name arr_0, arr_1 and so on.
bool IsPositionalName(const std::string& name) {
  int position = 0;
  return name.starts_with("arr_") &&
         absl::SimpleAtoi(name.substr(4), &position);
}

Ports ListPorts(const rnnvm_program* program,
                decltype(&rnnvm_program_input) port_at) {
  Ports ports;
  while (const rnnvm_tensor_info* port = port_at(program, ports.size()))
    ports.push_back(port);
  return ports;
}

absl::Status CheckSampleRates(const Arrays& arrays,
                              const rnnvm_program& program) {
  const auto first = std::ranges::find_if(arrays, &Array::IsSound);
  if (first == arrays.end()) return absl::OkStatus();
  RNNVM_ASSIGN_OR_RETURN(const int declared, SampleRateOf(program));
  const int rate = declared > 0 ? declared : first->sound.rate;
  for (const Array& array : arrays) {
    if (!array.IsSound() || array.sound.rate == rate) continue;
    return Invalid("a sound has a sample rate of ", array.sound.rate,
                   " Hz, but ",
                   declared > 0 ? "the program takes " : "another has ", rate,
                   " Hz. Convert it, as with: sox IN -r ", rate, " OUT.wav");
  }
  return absl::OkStatus();
}

std::string DescribeInputs(const Ports& inputs) {
  if (inputs.empty()) return "The program takes no inputs.";
  std::vector<std::string> texts;
  for (const rnnvm_tensor_info* input : inputs)
    texts.push_back(absl::StrCat(input->name, " ", TypeOf(*input)));
  return absl::StrCat("The program takes: ", absl::StrJoin(texts, ", "), ".");
}

}  // namespace

std::string TypeOf(const rnnvm_tensor_info& port) {
  return absl::StrCat(rnnvm_dtype_name(port.dtype), "[",
                      PlainText(absl::StrJoin(
                          port.size_names, port.size_names + port.rank, ", ")),
                      "]");
}

absl::StatusOr<Arrays> ReadInputs(const Flags& flags, const Io& io) {
  Arrays inputs;
  for (const std::string& word : flags.arrays) {
    std::error_code error;
    const size_t equals = std::filesystem::exists(word, error)
                              ? std::string::npos
                              : word.find('=');
    RNNVM_ASSIGN_OR_RETURN(Arrays arrays,
                           ReadArrays(word.substr(equals + 1), io.input_files));
    if (equals != std::string::npos) {
      if (arrays.size() != 1)
        return Invalid("'", word, "' names one input, but the file has ",
                       arrays.size(), " arrays");
      arrays[0].name = word.substr(0, equals);
    }
    for (Array& array : arrays) {
      if (equals == std::string::npos && IsPositionalName(array.name))
        array.name.clear();
      inputs.push_back(std::move(array));
    }
  }
  return inputs;
}

absl::StatusOr<std::string> CompileModel(compiler::File model,
                                         const compiler::Options& options,
                                         const Io& io) {
  RNNVM_ASSIGN_OR_RETURN(compiler::Compiled compiled,
                         compiler::CompileModel(std::move(model), options));
  for (const std::string& path : compiled.data_files) io.input_files.Add(path);
  for (const std::string& warning : compiled.warnings)
    io.err << "warning: " << PlainText(warning) << '\n';
  io.out << PlainLines(compiled.ir);
  return std::move(compiled.program);
}

absl::StatusOr<Runner> Runner::Open(const Flags& flags, const Arrays& given,
                                    const Io& io) {
  RNNVM_ASSIGN_OR_RETURN(compiler::File file,
                         io.input_files.Read(flags.program));
  return Open(std::move(file), flags, given, io);
}

absl::StatusOr<Runner> Runner::Open(compiler::File file, const Flags& flags,
                                    const Arrays& given, const Io& io) {
  const std::string path = file.path;
  RNNVM_ASSIGN_OR_RETURN(const std::string bytes,
                         ProgramBytes(std::move(file), flags, given, io));
  RNNVM_RETURN_IF_ERROR(io.output_file.CheckIsNoInput());
  rnnvm_error error;
  rnnvm_program* program = nullptr;
  if (rnnvm_program_load_memory(bytes.data(), bytes.size(), &program, &error) !=
      RNNVM_OK) {
    return Invalid("'", path, "': ", error.message);
  }
  Runner runner;
  runner.terminal_ = io.terminal;
  runner.program_.reset(program, rnnvm_program_free);
  RNNVM_RETURN_IF_ERROR(runner.Restart(flags.run));
  runner.inputs_ = ListPorts(program, rnnvm_program_input);
  runner.outputs_ = ListPorts(program, rnnvm_program_output);
  runner.states_ = ListPorts(program, rnnvm_program_state);
  vm::ProgramSummary summary = vm::Summarize(*program);
  runner.input_time_axes_ = std::move(summary.input_time_axes);
  runner.output_time_axes_ = std::move(summary.output_time_axes);
  return runner;
}

absl::Status Runner::Restart(const rnnvm_options& options) {
  rnnvm_error error;
  rnnvm_context* context = nullptr;
  if (rnnvm_context_create(program_.get(), &options, &context, &error) !=
      RNNVM_OK)
    return Invalid(error.message);
  context_.reset(context, rnnvm_context_free);
  return absl::OkStatus();
}

absl::Status Runner::Fit(Array& array, size_t input) const {
  const rnnvm_tensor_info& port = *inputs_[input];
  if (array.IsSound()) return FitSound(array, port, input_time_axes_[input]);
  RNNVM_RETURN_IF_ERROR(Convert(array, port.dtype));
  if (array.shape.size() == port.rank)
    array.time_axis = input_time_axes_[input];
  return absl::OkStatus();
}

absl::StatusOr<Arrays> Runner::Arrange(Arrays given) const {
  if (given.size() != inputs_.size()) {
    return Invalid("expected ", inputs_.size(), " input arrays, but got ",
                   given.size(), ". ", DescribeInputs(inputs_));
  }
  std::stable_partition(given.begin(), given.end(),
                        [](const Array& array) { return !array.name.empty(); });
  Arrays arranged(inputs_.size());
  std::vector<bool> filled(inputs_.size());
  RNNVM_RETURN_IF_ERROR(CheckSampleRates(given, *program_));
  for (Array& array : given) {
    size_t slot = 0;
    while (slot < inputs_.size() &&
           (filled[slot] ||
            (!array.name.empty() && array.name != inputs_[slot]->name)))
      ++slot;
    if (slot == inputs_.size()) {
      return Invalid("'", array.name, "' is not an input, or is given twice. ",
                     DescribeInputs(inputs_));
    }
    filled[slot] = true;
    array.name = inputs_[slot]->name;
    RNNVM_RETURN_IF_ERROR(Fit(array, slot));
    arranged[slot] = std::move(array);
  }
  return arranged;
}

absl::StatusOr<Arrays> Runner::Zeros(const Sizes& sizes) const {
  constexpr int64_t kMaxElements = 1 << 26;
  Arrays arrays;
  for (const rnnvm_tensor_info* input : inputs_) {
    Array array{
        input->name, input->dtype, {input->shape, input->shape + input->rank}};
    array.time_axis = input_time_axes_[arrays.size()];
    for (int axis = 0; axis < input->rank; ++axis) {
      if (input->shape[axis] >= 0) continue;
      const auto given = sizes.find(input->size_names[axis]);
      array.shape[axis] = given != sizes.end() ? given->second
                          : axis == array.time_axis
                              ? rnnvm_program_hop(program_.get())
                              : 1;
    }
    if (!compiler::CountElements(array.shape, kMaxElements))
      return Invalid("input '", array.name, "' has more than the limit of ",
                     kMaxElements, " made-up elements. Pass an array.");
    array.bytes.resize(array.WantedBytes());
    arrays.push_back(std::move(array));
  }
  return arrays;
}

absl::StatusOr<CallArguments> Runner::Prepare(
    const Arrays& inputs, std::optional<int64_t> step) const {
  CallArguments arguments;
  arguments.outputs.resize(outputs_.size());
  for (const Array& array : inputs) {
    const auto shape = std::span(array.shape).subspan(step ? 1 : 0);
    if (shape.size() > RNNVM_MAX_RANK) {
      return Invalid("input '", array.name, "' has rank ", shape.size(), ". ",
                     DescribeInputs(inputs_));
    }
    const size_t offset =
        step ? array.bytes.size() / array.shape[0] * *step : 0;
    rnnvm_input input{array.bytes.data() + offset, array.dtype,
                      static_cast<int32_t>(shape.size())};
    std::copy(shape.begin(), shape.end(), input.shape);
    arguments.inputs.push_back(input);
  }
  return arguments;
}

absl::Status Runner::Call(CallArguments& arguments) {
  rnnvm_error error;
  const rnnvm_status status = rnnvm_run(
      context_.get(), arguments.inputs.data(), arguments.inputs.size(),
      arguments.outputs.data(), arguments.outputs.size(), &error);
  return status == RNNVM_OK ? absl::OkStatus() : Invalid(error.message);
}

absl::StatusOr<std::vector<vm::ProfileEvent>> Runner::Profile(
    CallArguments& arguments) {
  rnnvm_error error;
  std::vector<vm::ProfileEvent> events;
  if (vm::RunProfiled(*context_, arguments.inputs.data(),
                      arguments.inputs.size(), arguments.outputs.data(),
                      arguments.outputs.size(), events, error) != RNNVM_OK) {
    return Invalid(error.message);
  }
  return events;
}

absl::StatusOr<Arrays> Runner::RunOnce(const Arrays& inputs,
                                       std::optional<int64_t> step) {
  RNNVM_ASSIGN_OR_RETURN(CallArguments arguments, Prepare(inputs, step));
  RNNVM_RETURN_IF_ERROR(Call(arguments));
  Arrays results;
  for (const rnnvm_output& output : arguments.outputs) {
    Array array{outputs_[results.size()]->name,
                output.dtype,
                {output.shape, output.shape + output.rank}};
    const auto* data = static_cast<const std::byte*>(output.data);
    array.bytes.assign(data, data + array.WantedBytes());
    if (!step) array.time_axis = output_time_axes_[results.size()];
    results.push_back(std::move(array));
  }
  return results;
}

absl::StatusOr<Arrays> Runner::RunSteps(const Arrays& inputs) {
  if (inputs.empty())
    return Invalid("--steps needs an input to count the calls by");
  for (const Array& array : inputs) {
    if (array.shape.empty() || array.shape[0] == 0 ||
        array.shape[0] != inputs[0].shape[0]) {
      return Invalid(
          "with --steps every input needs the same, non-empty leading axis of "
          "calls, but '",
          array.name, "' is ", array.Type());
    }
  }
  const int64_t calls = inputs[0].shape[0];
  Arrays stacked;
  Progress progress(terminal_, calls);
  for (int64_t step = 0; step < calls; ++step) {
    progress.Show(step);
    absl::StatusOr<Arrays> results = RunOnce(inputs, step);
    if (!results.ok())
      return Invalid("call ", step, ": ", results.status().message());
    if (step == 0) {
      stacked = *std::move(results);
      continue;
    }
    for (size_t index = 0; index < stacked.size(); ++index) {
      const Array& result = (*results)[index];
      Array& all = stacked[index];
      if (result.shape != all.shape) {
        return Invalid("--steps cannot stack output '", all.name, "': it is ",
                       all.Type(), " in call 0 but ", result.Type(),
                       " in call ", step);
      }
      all.bytes.insert(all.bytes.end(), result.bytes.begin(),
                       result.bytes.end());
    }
  }
  for (Array& array : stacked) array.shape.insert(array.shape.begin(), calls);
  return stacked;
}

}  // namespace rnnvm::cli
