#include "tools/cli/command_line.h"

#include <algorithm>
#include <charconv>
#include <iostream>
#include <map>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "platform/host/output.h"
#include "tools/cli/commands.h"
#include "tools/cli/text.h"

namespace rnnvm::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadCommandLine = 2;

// Adds an option that takes one of a few words, the first being the default.
template <typename Enum>
void AddChoice(CLI::App& app, const std::string& name, Enum& target,
               const std::vector<std::pair<std::string, Enum>>& choices,
               const std::string& help) {
  std::vector<std::string> words;
  for (const auto& choice : choices) words.push_back(choice.first);
  const auto choose = [&target, choices](const std::string& word) {
    for (const auto& choice : choices) {
      if (choice.first == word) target = choice.second;
    }
  };
  app.add_option_function<std::string>(name, choose, help)
      ->check(CLI::IsMember(words))
      ->default_str(words[0]);
}

void AddRepeated(CLI::App& app, const std::string& name,
                 std::vector<std::string>& target, const std::string& form,
                 const std::string& help) {
  app.add_option(name, target, help)->type_name(form)->allow_extra_args(false);
}

void AddCompileOptions(CLI::App& app, compiler::Options& options) {
  AddRepeated(app, "--input", options.inputs, "[NAME=]DIMS[:DTYPE]",
              "Sets an input's shape, such as B,T,40 or x=B,T:i64.\nA name is "
              "a dynamic size. Without NAME, in order");
  app.add_flag(
      "--trust-input", options.trust_input,
      "Overrules a refusal of input shapes that\nrests only on suspicion");
  AddRepeated(app, "--bind", options.binds, "NAME=VALUE",
              "Fixes a scalar input while compiling");
  AddRepeated(
      app, "--state", options.states, "OUT=IN",
      "Feeds an output to an input of the next call;\nnames or positions. IN "
      "alone keeps what the\nmodel writes into that input");
  AddRepeated(app, "--keep-output", options.keep_outputs, "NAME|INDEX",
              "Keeps only the outputs that are named");
  app.add_option("--method", options.method,
                 "Compiles this method of a TorchScript module")
      ->type_name("NAME");
  AddRepeated(app, "--metadata", options.metadata, "KEY=VALUE",
              "Stores text in the program");
  app.add_flag("--stream", options.stream,
               "Takes the model's sequence in pieces");
  app.add_flag(
      "--ragged", options.ragged,
      "Gives a stream a last input: how many frames\nof each row are real");
  app.add_option("--delay", options.delay,
                 "Makes a stream's outputs N positions late,\nso that the "
                 "model can look ahead")
      ->check(CLI::NonNegativeNumber)
      ->type_name("N");
  AddChoice(app, "--unroll", options.unroll,
            {{"auto", compiler::Unroll::kAuto},
             {"full", compiler::Unroll::kFull},
             {"none", compiler::Unroll::kNone}},
            "Unrolls recurrences of static length");
  const auto set_weights = [&options](const std::vector<std::string>& words) {
    for (const std::string& word : words) {
      if (!ParseWeights(word, options))
        throw CLI::ValidationError("--weights",
                                   word +
                                       " is not TYPE or PATTERN=TYPE, with "
                                       "TYPE in {auto,f32,f16,int8}");
    }
  };
  app.add_option_function<std::vector<std::string>>(
         "--weights", set_weights,
         "How weights are stored: auto, f32, f16 or int8.\nA pattern such as "
         "enc or 'head.*' picks layers by\nthe names that inspect shows. auto "
         "is f32, except\nthat quantized weights stay as they are")
      ->type_name("[PATTERN=]TYPE")
      ->allow_extra_args(false);
}

void AddProgram(CLI::App& command, Flags& flags) {
  command
      .add_option("PROGRAM", flags.program,
                  "A .rvm file, or a model to compile on the spot")
      ->required();
  AddCompileOptions(*command.add_option_group("If PROGRAM is a model"),
                    flags.compile);
}

// Adds a subcommand that takes a program and arrays to run it on.
CLI::App& AddRunningCommand(CLI::App& app, const std::string& name,
                            const std::string& help, Flags& flags) {
  CLI::App& command = *app.add_subcommand(name, help);
  AddProgram(command, flags);
  command
      .add_option("INPUTS", flags.arrays,
                  "Arrays or sounds, in signature order or by name")
      ->type_name("[NAME=]IN.npy");
  command
      .add_option("--chunk", flags.chunk,
                  "Feeds a stream its inputs in pieces of N positions")
      ->check(CLI::Range(1, INT32_MAX))
      ->type_name("N");
  command
      .add_option_function<std::string>(
          "--device",
          [&flags](const std::string& name) {
            if (!ParseDevice(name, flags.run))
              throw CLI::ValidationError(
                  "--device", name + " not in {cpu,cuda,cuda:N,reference}");
          },
          "Where to run")
      ->type_name("cpu|cuda|cuda:N|reference");
  command.add_option("--threads", flags.run.threads, "Threads to compute with")
      ->check(CLI::Range(1, 1024))
      ->capture_default_str();
  AddChoice(command, "--gemm", flags.run.gemm,
            {{"auto", RNNVM_GEMM_AUTO},
             {"packed", RNNVM_GEMM_PACKED},
             {"blas", RNNVM_GEMM_BLAS}},
            "Which CPU kernels multiply matrices");
  command
      .add_option("--memory-limit", flags.run.memory_limit,
                  "The most memory that a context may hold, such as 64MiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->type_name("BYTES");
  command
      .add_option("--instruction-budget", flags.run.instruction_budget,
                  "Fails a call that does more work; see docs/cli.md")
      ->check(CLI::NonNegativeNumber)
      ->type_name("N");
  return command;
}

void AddSteps(CLI::App& command, Flags& flags) {
  command
      .add_flag("--steps", flags.steps,
                "Each array has a leading axis of consecutive calls")
      ->excludes("--chunk");
}

void AddCompile(CLI::App& app, Flags& flags) {
  CLI::App& command =
      *app.add_subcommand("compile", "Compile a model to a .rvm program");
  command
      .add_option("MODEL", flags.program,
                  "An ONNX, .pt2, TorchScript, Keras or amp model file")
      ->required();
  command.add_option("-o,--output", flags.output, "The program to write")
      ->type_name("OUT.rvm")
      ->required();
  AddCompileOptions(command, flags.compile);
  command.add_flag("--dump-ir", flags.compile.dump_ir,
                   "Prints the optimised IR");
  command
      .add_option("--depfile", flags.depfile,
                  "Lists the files read, as a rule for Make or Ninja")
      ->type_name("OUT.d");
  command.footer(
      "Example:\n  rnnvm compile vad.onnx --input input=B,576 --bind sr=16000 "
      "--state stateN=state -o vad.rvm");
}

void AddRun(CLI::App& app, Flags& flags) {
  CLI::App& command = AddRunningCommand(
      app, "run", "Run a program on .npy arrays or sounds", flags);
  command
      .add_option("-o,--output", flags.output,
                  "Writes the outputs instead of printing them;\na .npy file "
                  "takes a single output, and a .wav file the first")
      ->type_name("OUT.npz");
  AddSteps(command, flags);
  command.footer(
      "Example:\n  rnnvm run vad.rvm frames.npy --steps -o speech.npz\n  rnnvm "
      "run denoiser.rvm noisy.wav -o clean.wav");
}

void AddBench(CLI::App& app, Flags& flags) {
  CLI::App& command =
      AddRunningCommand(app, "bench", "Time whole calls of a program", flags);
  CLI::Option* seconds =
      command.add_option("--seconds", flags.seconds, "How long to measure")
          ->check(CLI::Range(1e-6, 3600.0))
          ->capture_default_str();
  command.add_option("--runs", flags.runs, "How many calls to measure")
      ->check(CLI::Range(1, 100'000'000))
      ->excludes(seconds);
  const auto set_sizes = [&flags](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const size_t equals = pair.rfind('=');
      int32_t size = 0;
      if (equals == std::string::npos ||
          !absl::SimpleAtoi(pair.substr(equals + 1), &size) || size < 0)
        throw CLI::ValidationError(
            "--size", "'" + pair + "' is not NAME=N, as in B=1,T=100");
      flags.sizes[std::string(
          absl::StripAsciiWhitespace(pair.substr(0, equals)))] = size;
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--size", set_sizes, "Dynamic sizes to time, instead of arrays")
      ->type_name("B=1,T=100")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->excludes("INPUTS");
  command.add_flag("--json", flags.json, "Prints one JSON object");
  command.add_flag("--profile", flags.profile,
                   "Shows the time of each instruction");
  command
      .add_option("--trace", flags.output,
                  "Writes one call as a trace that Perfetto opens")
      ->type_name("OUT.json");
  command.footer(
      "Example:\n  rnnvm bench model.onnx --size B=1,T=100 --profile");
}

void AddCheck(CLI::App& app, Flags& flags) {
  CLI::App& command = AddRunningCommand(
      app, "check", "Compare a program's outputs with others", flags);
  CLI::App& other = *command.add_option_group("What to compare with");
  other
      .add_option("--expect", flags.expect,
                  "Recorded outputs, by name or in order")
      ->type_name("WANT.npz");
  CLI::Option* against =
      other
          .add_option("--against", flags.against,
                      "Another program or model, run on the same inputs")
          ->type_name("OTHER");
  other.require_option(1);
  command
      .add_flag("--layers", flags.layers, "Shows the error of each layer too")
      ->needs(against)
      ->excludes("--chunk");
  command
      .add_option("--rtol", flags.rtol, "Relative tolerance; 1e-4 by default")
      ->check(CLI::NonNegativeNumber);
  command
      .add_option("--atol", flags.atol, "Absolute tolerance; 1e-5 by default")
      ->check(CLI::NonNegativeNumber);
  AddSteps(command, flags);
  command.footer(
      "An element passes if |got - want| <= atol + rtol * |want|.\n--against "
      "only reports the errors, unless a tolerance is given.");
}

void AddInspect(CLI::App& app, Flags& flags) {
  CLI::App& command =
      *app.add_subcommand("inspect", "Describe a program or a model");
  AddProgram(command, flags);
  command.add_flag("--disassemble", flags.disassemble,
                   "Lists the instructions");
  command.add_flag("--json", flags.json, "Prints one JSON object");
  command
      .add_option("--graphviz", flags.output,
                  "Writes the data flow as a Graphviz graph")
      ->type_name("OUT.dot");
}

}  // namespace

bool ParseDevice(std::string_view name, rnnvm_options& options) {
  constexpr std::string_view kNumbered = "cuda:";
  options.gpu = 0;
  if (name.starts_with(kNumbered)) {
    const char* last = name.data() + name.size();
    uint32_t number = 0;
    const auto [end, problem] =
        std::from_chars(name.data() + kNumbered.size(), last, number);
    if (problem != std::errc() || end != last) return false;
    options.gpu = RNNVM_GPU(number);
    name = "cuda";
  }
  const std::map<std::string_view, rnnvm_device> devices = {
      {"cpu", RNNVM_DEVICE_CPU},
      {"cuda", RNNVM_DEVICE_CUDA},
      {"reference", RNNVM_DEVICE_REFERENCE}};
  if (!devices.contains(name)) return false;
  options.device = devices.at(name);
  return true;
}

bool ParseWeights(std::string_view word, compiler::Options& options) {
  using enum compiler::WeightType;
  const std::map<std::string_view, compiler::WeightType> types = {
      {"auto", kAuto}, {"f32", kF32}, {"f16", kF16}, {"int8", kInt8}};
  const size_t equals = word.rfind('=');
  const auto type = types.find(word.substr(equals + 1));
  if (type == types.end() || equals == 0) return false;
  if (equals == std::string_view::npos) {
    options.weights = type->second;
  } else {
    options.layer_weights.push_back(
        {std::string(word.substr(0, equals)), type->second});
  }
  return true;
}

int RunCommandLine(std::vector<std::string> words, std::ostream& out,
                   std::ostream& err) {
  CLI::App app("Compiles recurrent networks to bytecode, and runs them.",
               "rnnvm");
  app.set_version_flag("--version", std::string("rnnvm ") + rnnvm_version());
  app.require_subcommand(1);
  app.footer(
      "Run 'rnnvm SUBCOMMAND --help' for its options.\nAs a file's name, - is "
      "standard input or output.");
  Flags flags;
  for (const auto add : {AddCompile, AddRun, AddBench, AddCheck, AddInspect})
    add(app, flags);

  std::reverse(words.begin(), words.end());  // CLI11 reads from the back.
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error, out, err) == 0 ? 0 : kBadCommandLine;
  }

  const std::map<std::string, decltype(&Run)> commands = {{"compile", Compile},
                                                          {"run", Run},
                                                          {"bench", Bench},
                                                          {"check", Check},
                                                          {"inspect", Inspect}};
  InputFiles input_files;
  const OutputFile output_file(flags.output, input_files, out);
  const bool has_terminal =
      &err == &std::cerr && platform::StandardErrorIsTerminal();
  // A report would corrupt a file that goes to standard output.
  const Io io = {input_files, output_file,
                 output_file.is_standard_output() ? err : out, err,
                 has_terminal ? &err : nullptr};
  absl::Status status;
  try {
    status = commands.at(app.get_subcommands()[0]->get_name())(flags, io);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError(
        "out of memory. Use a smaller model or input.");
  }
  if (status.ok() && !out.flush()) {
    status = absl::DataLossError("cannot write to standard output");
  }
  if (status.ok()) return 0;
  err << "error: " << PlainText(std::string(status.message())) << '\n';
  return kFailed;
}

}  // namespace rnnvm::cli
