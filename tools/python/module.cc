// rnnvm._core: the compiler, the runtime and the command. _core.pyi has the
// signatures and their documentation.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <iostream>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "compiler/compile.h"
#include "tools/cli/command_line.h"
#include "tools/cli/text.h"
#include "tools/cli/write_file.h"
#include "tools/python/device_call.h"
#include "tools/python/gil.h"
#include "tools/python/session.h"
#include "vm/load/program.h"

namespace rnnvm::python {
namespace {

using nb::literals::operator""_a;
using Names = std::vector<std::string>;

std::span<const std::byte> Span(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

nb::bytes Bytes(std::span<const std::byte> bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

template <typename T>
T Take(Result<T> result) {
  python::Require(result);
  return *std::move(result);
}

void Require(const absl::Status& status, rnnvm_status kind) {
  if (!status.ok()) Raise(std::string(status.message()), kind);
}

// The enumerator at the position of `word` among `choices`.
template <typename Enum>
Enum Choose(const char* option, const std::string& word, const Names& choices) {
  const auto found = std::ranges::find(choices, word);
  if (found != choices.end()) return static_cast<Enum>(found - choices.begin());
  std::string message =
      std::string(option) + " is '" + word + "', but must be one of:";
  for (const std::string& choice : choices) message += " " + choice;
  Raise(message);
}

template <auto kGet>
nb::list Signature(const Program& program) {
  const nb::object info_type =
      nb::module_::import_("rnnvm._arrays").attr("TensorInfo");
  nb::list ports;
  for (size_t k = 0; const rnnvm_tensor_info* info = kGet(program.get(), k);
       ++k) {
    nb::list shape;
    for (int axis = 0; axis < info->rank; ++axis) {
      shape.append(info->shape[axis] < 0 ? nb::cast(info->size_names[axis])
                                         : nb::cast(info->shape[axis]));
    }
    ports.append(CallPython(info_type, info->name, NumpyName(info->dtype),
                            nb::tuple(shape)));
  }
  return ports;
}

compiler::File Read(const std::string& path) {
  absl::StatusOr<std::string> bytes = [&] {
    WithoutGil without_gil;
    return compiler::ReadFile(path, [&] { without_gil.HandleSignalsNow(); });
  }();
  Require(bytes.status(), RNNVM_IO_ERROR);
  return {path, *std::move(bytes)};
}

Program LoadFile(const std::string& path) {
  const compiler::File file = Read(path);
  Result<Program> program =
      Program::FromBytes(std::as_bytes(std::span(file.bytes)));
  if (!program) Raise(path + ": " + program.message(), program.code());
  return *std::move(program);
}

nb::tuple CompileModel(nb::handle source, Names inputs, bool trust_input,
                       Names binds, Names states, Names metadata,
                       Names keep_outputs, std::string method, bool stream,
                       int delay, bool ragged, const std::string& unroll,
                       const Names& weights, std::string python_call) {
  compiler::Options options = {.inputs = std::move(inputs),
                               .binds = std::move(binds),
                               .states = std::move(states),
                               .metadata = std::move(metadata),
                               .keep_outputs = std::move(keep_outputs),
                               .method = std::move(method),
                               .trust_input = trust_input,
                               .stream = stream,
                               .delay = delay,
                               .ragged = ragged,
                               .unroll = Choose<compiler::Unroll>(
                                   "unroll", unroll, {"auto", "full", "none"}),
                               .python_call = std::move(python_call)};
  for (const std::string& word : weights) {
    if (!cli::ParseWeights(word, options))
      Raise("weights is '" + word +
            "', but each type must be one of: auto f32 f16 int8");
  }
  compiler::File model = {"<bytes>"};
  if (nb::bytes bytes; nb::try_cast(source, bytes)) {
    model.bytes.assign(bytes.c_str(), bytes.size());
  } else {
    model = Read(nb::cast<std::string>(source));
  }
  const absl::StatusOr<compiler::Compiled> compiled = [&] {
    WithoutGil without_gil;
    return compiler::CompileModel(std::move(model), options, [&] {
      if (without_gil.Poll()) without_gil.ThrowIfStopped();
    });
  }();
  Require(compiled.status(), RNNVM_INVALID_ARGUMENT);
  Names warnings;
  for (const std::string& warning : compiled->warnings)
    warnings.push_back(cli::PlainText(warning));
  return nb::make_tuple(
      Take(Program::FromBytes(std::as_bytes(std::span(compiled->program)))),
      warnings);
}

Session NewSession(const std::shared_ptr<Program>& program,
                   const std::string& device, int threads,
                   const std::string& gemm, uint64_t memory_limit,
                   uint64_t instruction_budget) {
  rnnvm_options options = DefaultOptions();
  if (!cli::ParseDevice(device, options)) {
    Raise("device is '" + device +
          "', but must be one of: cpu reference cuda cuda:N");
  }
  options.gemm = Choose<rnnvm_gemm>("gemm", gemm, {"auto", "packed", "blas"});
  options.threads = threads;
  options.memory_limit = memory_limit;
  options.instruction_budget = instruction_budget;
  return {program, options, Take(program->CreateContext(options))};
}

Session Clone(Session& session) {
  return {session.program(), session.options(),
          Take(session.context().Clone())};
}

// The program, the options of release 1.0 in the order of their fields, the
// saved state, and the GPU.
using Pickle = std::tuple<std::shared_ptr<Program>, int, int, int32_t, uint64_t,
                          uint64_t, nb::bytes, uint64_t>;

Pickle ToPickle(Session& session) {
  const rnnvm_options& options = session.options();
  return {session.program(),
          options.device,
          options.gemm,
          options.threads,
          options.memory_limit,
          options.instruction_budget,
          Bytes(Take(session.context().SaveState())),
          options.gpu};
}

void FromPickle(Session& session, nb::object pickle) {
  // Release 1.0 named no GPU.
  if (nb::len(pickle) + 1 == std::tuple_size_v<Pickle>)
    pickle = pickle + nb::make_tuple(0);
  const auto [program, device, gemm, threads, memory_limit, budget, saved,
              gpu] = nb::cast<Pickle>(pickle);
  const rnnvm_options options = {sizeof options,
                                 static_cast<rnnvm_device>(device),
                                 static_cast<rnnvm_gemm>(gemm),
                                 threads,
                                 memory_limit,
                                 budget,
                                 gpu};
  Context context = Take(program->CreateContext(options));
  python::Require(context.RestoreState(Span(saved)));
  new (&session) Session(program, options, std::move(context));
}

void SelectRows(Session& session, nb::object given) {
  // The items of a tensor are tensors, not integers.
  if (!nb::isinstance<nb::list>(given) && nb::hasattr(given, "tolist"))
    given = CallPython(given.attr("tolist"));
  std::vector<int64_t> rows;
  if (!nb::try_cast(given, rows))
    Raise("rows must be a list or a vector of integers. Convert it first.");
  python::Require(session.context().SelectRows(rows));
}

nb::object StateOf(nb::handle session) {
  return CallPython(
      nb::module_::import_("rnnvm._state").attr("State"), session,
      Signature<rnnvm_program_state>(*nb::cast<Session&>(session).program()));
}

void Reserve(Session& session, const std::vector<std::vector<int64_t>>& shapes,
             size_t dynamic_elements) {
  std::vector<rnnvm_input> largest(shapes.size());
  for (size_t k = 0; k < shapes.size(); ++k) {
    const rnnvm_tensor_info* info = session.program()->input(k);
    largest[k] = {nullptr, info != nullptr ? info->dtype : RNNVM_F32,
                  static_cast<int32_t>(shapes[k].size())};
    std::copy_n(shapes[k].begin(),
                std::min<size_t>(shapes[k].size(), RNNVM_MAX_RANK),
                largest[k].shape);
  }
  python::Require(session.context().Reserve(largest, dynamic_elements));
}

void Save(const Program& program, const nb::object& path) {
  const nb::object fspath = nb::module_::import_("os").attr("fspath");
  const auto name = nb::cast<std::string>(CallPython(fspath, path));
  const std::span<const std::byte> bytes = program.bytes();
  // The reader of a pipe may be another Python thread.
  Require(
      [&] {
        const WithoutGil without_gil;
        return cli::WriteFile(
            name, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
      }(),
      RNNVM_IO_ERROR);
}

nb::dict Metadata(const Program& program) {
  const auto decode = [](const std::string& text) {
    return nb::steal(
        PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
  };
  nb::dict entries;
  for (const auto& [key, value] : program.metadata())
    entries[decode(key)] = decode(value);
  return entries;
}

nb::object Calls(const char* name) {
  return nb::module_::import_("rnnvm._calls").attr(name);
}

void DefineProgram(nb::module_& module) {
  nb::class_<Program>(module, "Program",
                      "A compiled model, which threads may share.",
                      nb::dynamic_attr())
      .def("__call__",
           [](nb::handle self, const nb::args& args, const nb::kwargs& kwargs) {
             return CallPython(Calls("call"), self, args, kwargs);
           })
      .def("__repr__",
           [](nb::handle self) { return CallPython(Calls("describe"), self); })
      .def("__init__",
           [](Program* self, const nb::bytes& bytes) {
             new (self) Program(Take(Program::FromBytes(Span(bytes))));
           })
      .def("__bytes__", [](const Program& self) { return Bytes(self.bytes()); })
      .def("__reduce__",
           [](const Program& self) {
             return nb::make_tuple(nb::type<Program>(),
                                   nb::make_tuple(Bytes(self.bytes())));
           })
      .def_prop_ro("inputs", Signature<rnnvm_program_input>)
      .def_prop_ro("outputs", Signature<rnnvm_program_output>)
      .def_prop_ro("states", Signature<rnnvm_program_state>)
      .def_prop_ro("metadata", Metadata)
      .def_prop_ro("hop", &Program::hop)
      .def_prop_ro("delay", &Program::delay)
      .def("save", Save, "path"_a)
      .def("context", NewSession, nb::kw_only(), "device"_a = "cpu",
           "threads"_a = 1, "gemm"_a = "auto", "memory_limit"_a = 0,
           "instruction_budget"_a = 0);
}

void DefineContext(nb::module_& module) {
  using Row = std::optional<int64_t>;
  nb::class_<Session>(module, "Context",
                      "The state and memory of one stream of calls.")
      .def("__call__", &Session::Call)
      .def("reserve", Reserve, "shapes"_a, "dynamic_elements"_a = 0)
      .def("clone", Clone)
      .def("__deepcopy__",
           [](Session& self, nb::handle /*memo*/) { return Clone(self); })
      .def("__getstate__", ToPickle)
      .def("__setstate__", FromPickle)
      .def_prop_ro("state", StateOf)
      .def("select_rows", SelectRows, "rows"_a)
      .def_prop_ro("memory",
                   [](Session& self) { return self.context().memory(); })
      .def(
          "reset_state",
          [](Session& self, Row row) {
            if (row) return python::Require(self.context().ResetRow(*row));
            self.context().ResetState();
          },
          "row"_a = nb::none())
      .def(
          "save_state",
          [](Session& self, Row row) {
            return Bytes(Take(row ? self.context().SaveRow(*row)
                                  : self.context().SaveState()));
          },
          "row"_a = nb::none())
      .def(
          "restore_state",
          [](Session& self, const nb::bytes& saved, Row row) {
            python::Require(row ? self.context().RestoreRow(*row, Span(saved))
                                : self.context().RestoreState(Span(saved)));
          },
          "saved"_a, "row"_a = nb::none());
}

}  // namespace

NB_MODULE(_core, module) {
  // Python need not free its globals at exit, so what is left is no leak.
  nb::set_leak_warnings(false);
  StopWorkAtExit();
  module.attr("version") = rnnvm_version();
  module.attr("instruction_set") = rnnvm_instruction_set();
  module.attr("most_weight_bytes") = compiler::Options().most_weight_bytes;
  DefineProgram(module);
  DefineContext(module);
  module.def("load_file", LoadFile);
  module.def("compile_model", CompileModel);
  module.def("share", [](const Program& program) {
    return Program(new rnnvm_program(*program.get()));
  });
  module.def("python_call", [](const Program& program) {
    return nb::bytes(program.get()->program->python_call);
  });
  module.def("get_state", &Session::GetState);
  module.def("set_state", &Session::SetState);
  module.def("run_on_device", RunOnDevice, "context"_a, "capsules"_a,
             "stream"_a, "allocate"_a.none());
  module.def("run_command", [](Names words) {
    return cli::RunCommandLine(std::move(words), std::cout, std::cerr);
  });
}

}  // namespace rnnvm::python
