// Writer::Finish: the only part of the compiler that knows FlatBuffers.

#include <array>
#include <span>

#include "absl/strings/str_format.h"
#include "compiler/codegen/writer.h"
#include "schema/format.h"
#include "schema/program_generated.h"

namespace rnnvm::codegen {

// Arguments that add to the buffer are named first: their order of evaluation
// would otherwise decide the file's bytes.
class Serializer {
 public:
  // With room for the weights from the start, the buffer is not copied to grow.
  Serializer(const Writer& writer, size_t weight_bytes)
      : w_(writer), out_(weight_bytes + weight_bytes / 16 + 1024) {}

  std::string Serialize(const ir::Graph& graph, const std::string& call) {
    const auto registers = AddAll(w_.registers_);
    const auto constants = out_.CreateVector(ByNumber(w_.constants_));
    const auto size_names = out_.CreateVectorOfStrings(w_.size_names_);
    const auto views = AddAll(ByNumber(w_.views_));
    const auto instructions = AddAll(w_.instructions_);
    const auto inputs = AddAll(w_.inputs_);
    const auto outputs = AddAll(w_.outputs_);
    const auto states = AddAll(w_.states_);
    const auto strings = out_.CreateVectorOfStrings(ByNumber(w_.strings_));
    const auto metadata =
        AddAll(std::vector(graph.metadata.begin(), graph.metadata.end()));
    const auto state_hints = out_.CreateVectorOfStrings(graph.state_hints);
    const auto python_call = call.empty() ? 0 : out_.CreateString(call);
    // Any checksum but 0, which FlatBuffers would leave out.
    constexpr uint64_t kPlaceholder = 1;
    fb::FinishProgramBuffer(
        out_, fb::CreateProgram(out_, schema::kFormatVersion, kPlaceholder,
                                constants, size_names,
                                Number({Scalar::kComputed, w_.computed_count_}),
                                registers, views, instructions, inputs, outputs,
                                states, strings, metadata, graph.hop,
                                graph.delay, state_hints, python_call));
    schema::Seal(std::as_writable_bytes(
        std::span(out_.GetBufferPointer(), out_.GetSize())));
    return {reinterpret_cast<const char*>(out_.GetBufferPointer()),
            out_.GetSize()};
  }

 private:
  template <typename T>
  using Offset = flatbuffers::Offset<T>;

  template <typename Key>
  static std::vector<Key> ByNumber(const std::map<Key, int>& numbers) {
    std::vector<Key> keys(numbers.size());
    for (const auto& [key, number] : numbers) keys[number] = key;
    return keys;
  }

  int Number(Scalar scalar) const {
    const size_t constants = w_.constants_.size();
    const std::array<size_t, 3> first = {0, constants,
                                         constants + w_.size_names_.size()};
    if (scalar.bank == Scalar::kNone) return -1;
    return static_cast<int>(first[scalar.bank]) + scalar.number;
  }

  template <typename T>
  Offset<flatbuffers::Vector<T>> AddVector(const std::vector<T>& items) {
    return items.empty() ? 0 : out_.CreateVector(items);
  }

  // Views repeat the same few shapes, so equal lists are stored once.
  Offset<flatbuffers::Vector<int>> AddScalars(
      const std::vector<Scalar>& scalars) {
    std::vector<int> numbers;
    numbers.reserve(scalars.size());
    for (const Scalar scalar : scalars) numbers.push_back(Number(scalar));
    const auto [list, is_new] = lists_.try_emplace(numbers);
    if (is_new) list->second = AddVector(numbers);
    return list->second;
  }

  Offset<fb::Register> Add(const Writer::Register& reg) {
    constexpr size_t kAlignment = 64;
    Offset<flatbuffers::Vector<uint8_t>> data;
    if (!reg.data.empty()) {
      // ForceVectorAlignment() does the same, but asserts a lower limit.
      out_.PreAlign(reg.data.size(), kAlignment);
      data = out_.CreateVector(
          reinterpret_cast<const uint8_t*>(reg.data.data()), reg.data.size());
    }
    return fb::CreateRegister(out_, static_cast<fb::Storage>(reg.storage),
                              static_cast<uint8_t>(reg.dtype), data);
  }

  Offset<fb::View> Add(const Writer::View& view) {
    const auto sizes = AddScalars(view.sizes);
    const auto strides = AddScalars(view.strides);
    return fb::CreateView(out_, view.reg, Number(view.offset), sizes, strides,
                          Number(view.index));
  }

  Offset<fb::Instruction> Add(const Writer::Encoded& encoded) {
    const Instruction& instruction = encoded.instruction;
    const auto tensors = AddVector(encoded.views);
    const auto scalars = AddScalars(instruction.scalars);
    const auto ints = AddVector(instruction.ints);
    const auto floats = AddVector(instruction.floats);
    return fb::CreateInstruction(out_, static_cast<uint8_t>(instruction.opcode),
                                 tensors, scalars, ints, floats, encoded.source,
                                 encoded.message, encoded.layer);
  }

  Offset<fb::Port> Add(const Writer::Port& port) {
    const auto name = out_.CreateString(port.name);
    const auto sizes = AddScalars(port.sizes);
    const auto size_names = AddVector(port.size_names);
    return fb::CreatePort(out_, name, port.reg, sizes, size_names,
                          port.time_axis);
  }

  Offset<fb::State> Add(const Writer::State& state) {
    const auto settled = AddVector(state.settled);
    return fb::CreateState(out_, Add(state.current), state.next, state.initial,
                           state.batch_axis, state.guards_size, state.ties_rows,
                           state.slides, settled);
  }

  Offset<fb::Metadata> Add(
      const std::pair<const std::string, std::string>& entry) {
    const auto key = out_.CreateString(entry.first);
    return fb::CreateMetadata(out_, key, out_.CreateString(entry.second));
  }

  template <typename T>
  auto AddAll(const std::vector<T>& items)
      -> Offset<flatbuffers::Vector<decltype(Add(items[0]))>> {
    std::vector<decltype(Add(items[0]))> tables;
    tables.reserve(items.size());
    for (const T& item : items) tables.push_back(Add(item));
    return out_.CreateVector(tables);
  }

  const Writer& w_;
  flatbuffers::FlatBufferBuilder out_;
  std::map<std::vector<int>, Offset<flatbuffers::Vector<int>>> lists_;
};

absl::StatusOr<std::string> Writer::Finish(
    const ir::Graph& graph, const compiler::Options& options) const {
  if (has_unknown_symbol_) {
    return absl::InvalidArgumentError(
        "a size does not follow from the shapes of the inputs. Give each input "
        "and state a fixed or shared size with --input.");
  }
  size_t weight_bytes = 0;
  for (const Register& reg : registers_) weight_bytes += reg.data.size();
  // CompactWeights has refused most such models, before the work.
  if (weight_bytes > options.most_weight_bytes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the weights and the initial state pass the limit of "
                        "%.3g GB. Use a smaller model.",
                        options.most_weight_bytes / 1e9));
  }
  return Serializer(*this, weight_bytes).Serialize(graph, options.python_call);
}

}  // namespace rnnvm::codegen
