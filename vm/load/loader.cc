// Checks a file's structure and reads its tables. The verifier checks what
// they mean.

#include <bit>
#include <string_view>
#include <utility>

#include "schema/format.h"
#include "schema/program_generated.h"
#include "vm/backends/weight_cache.h"
#include "vm/load/program.h"
#include "vm/load/verifier.h"

namespace rnnvm::vm {
namespace {

static_assert(std::endian::native == std::endian::little,
              "Weights and tables are used in place.");

template <typename T>
using Tables = flatbuffers::Vector<flatbuffers::Offset<T>>;

class Reader {
 public:
  Reader(const fb::Program& file, Program& program)
      : file_(file), program_(program) {}

  // False if a number is out of range or a vector misaligned.
  bool Read() {
    program_.constants = Span(file_.constants());
    program_.scalar_count = file_.scalar_count();
    ReadAll(file_.size_names(), program_.size_names);
    ReadAll(file_.registers(), program_.registers);
    ReadAll(file_.views(), program_.views);
    ReadAll(file_.instructions(), program_.instructions);
    ReadAll(file_.inputs(), program_.inputs);
    ReadAll(file_.outputs(), program_.outputs);
    ReadAll(file_.states(), program_.states);
    ReadAll(file_.metadata(), program_.metadata);
    ReadAll(file_.state_hints(), program_.state_hints);
    if (const auto* call = file_.python_call())
      program_.python_call = call->c_str();
    program_.hop = file_.hop();
    program_.delay = file_.delay();
    return sound_ && program_.hop >= 0 && program_.delay >= 0;
  }

 private:
  template <typename T>
  std::span<const T> Span(const flatbuffers::Vector<T>* vector) {
    if (vector == nullptr || vector->size() == 0) return {};
    sound_ &= reinterpret_cast<uintptr_t>(vector->Data()) % sizeof(T) == 0;
    if (!sound_) return {};
    return {vector->data(), vector->size()};
  }

  template <typename From, typename To>
  void ReadAll(const Tables<From>* tables, std::vector<To>& out) {
    if (tables == nullptr) return;
    out.reserve(tables->size());
    for (const From* table : *tables) out.push_back(Convert(*table));
  }

  const char* String(int index) {
    if (index < 0) return "";
    sound_ &= file_.strings() != nullptr && index < file_.strings()->size();
    return sound_ ? Convert(*file_.strings()->Get(index)) : "";
  }

  const char* Convert(const flatbuffers::String& text) {
    sound_ &= text.size() <= schema::kMaxTextBytes;
    return text.c_str();
  }

  Register Convert(const fb::Register& table) {
    sound_ &=
        table.storage() <= fb::Storage::MAX && table.dtype() < kDTypeCount;
    if (!sound_) return {};
    const auto dtype = static_cast<DType>(table.dtype());
    const std::span<const std::byte> data = std::as_bytes(Span(table.data()));
    sound_ &= InfoOf(dtype).since <= program_.format_version &&
              reinterpret_cast<uintptr_t>(data.data()) % SizeOf(dtype) == 0;
    return {static_cast<Storage>(table.storage()), dtype, data};
  }

  View Convert(const fb::View& table) {
    return {table.register_(), table.offset(), table.index(),
            Span(table.sizes()), Span(table.strides())};
  }

  Instruction Convert(const fb::Instruction& table) {
    const schema::OpcodeInfo* info = schema::FindOpcode(table.opcode());
    sound_ &= info != nullptr && info->record->since <= program_.format_version;
    return {info,
            Span(table.tensors()),
            Span(table.scalars()),
            Span(table.ints()),
            Span(table.floats()),
            String(table.source()),
            String(table.message()),
            String(table.layer())};
  }

  Port Convert(const fb::Port& table) {
    Port port = {.reg = table.register_(),
                 .sizes = Span(table.sizes()),
                 .time_axis = table.time_axis()};
    const std::span<const int32_t> names = Span(table.size_names());
    sound_ &= port.reg >= 0 && port.reg < program_.registers.size() &&
              port.sizes.size() <= kMaxRank &&
              names.size() == port.sizes.size() && port.time_axis >= -1 &&
              port.time_axis < std::ssize(port.sizes);
    if (!sound_) return port;
    port.info.name = Convert(*table.name());
    port.info.dtype =
        static_cast<rnnvm_dtype>(program_.registers[port.reg].dtype);
    port.info.rank = static_cast<int32_t>(port.sizes.size());
    for (int axis = 0; axis < port.info.rank; ++axis) {
      const int size = port.sizes[axis];
      const bool is_fixed = size >= 0 && program_.IsConstant(size);
      port.info.shape[axis] = is_fixed ? program_.constants[size] : -1;
      port.info.size_names[axis] = String(names[axis]);
      sound_ &= !is_fixed || (port.info.shape[axis] >= 0 &&
                              port.info.shape[axis] <= kMaxSize);
    }
    return port;
  }

  State Convert(const fb::State& table) {
    return {Convert(*table.current()),
            table.next_register(),
            table.initial_register(),
            table.batch_axis(),
            table.guards_size(),
            table.ties_rows(),
            table.slides(),
            Span(table.settled())};
  }

  std::pair<const char*, const char*> Convert(const fb::Metadata& table) {
    return {Convert(*table.key()), Convert(*table.value())};
  }

  const fb::Program& file_;
  Program& program_;
  bool sound_ = true;
};

template <typename T>
void Lengthen(std::span<const T>& list, size_t size, T filler,
              Program& program) {
  if (list.size() >= size) return;
  const auto longer =
      std::make_shared<std::vector<T>>(list.begin(), list.end());
  longer->resize(size, filler);
  list = *longer;
  program.upgraded.push_back(longer);
}

// The one step that knows how older files differ. It gives each instruction the
// trailing operands that later versions added: absent tensors, and zeros.
void Upgrade(Program& program) {
  if (program.format_version == schema::kFormatVersion) return;
  for (Instruction& instruction : program.instructions) {
    const schema::Record& record = instruction.record();
    const std::string_view tensors = record.tensors;
    if (!tensors.ends_with('*'))
      Lengthen(instruction.tensors, tensors.size(), -1, program);
    Lengthen<int64_t>(instruction.ints, std::max(record.ints, 0), 0, program);
    Lengthen<float>(instruction.floats, std::max(record.floats, 0), 0, program);
  }
}

bool Decode(Program& program, Error& error) {
  constexpr size_t kHeaderBytes = 8;
  constexpr int kMaxTables = 1 << 24;
  const std::span<const std::byte> bytes = program.file;
  if (std::string_view(reinterpret_cast<const char*>(bytes.data()),
                       bytes.size())
          .starts_with(schema::kLfsPointerStart))
    return Fail(
        error, RNNVM_INVALID_PROGRAM,
        "this is a Git LFS pointer. Fetch the program with 'git lfs pull'.");
  if (bytes.size() < kHeaderBytes ||
      !fb::ProgramBufferHasIdentifier(bytes.data())) {
    return Fail(error, RNNVM_INVALID_PROGRAM,
                "this is not a .rvm program. Make one from the model with "
                "`rnnvm compile MODEL -o OUT.rvm`.");
  }
  flatbuffers::Verifier structure(
      reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), kMaxNesting,
      kMaxTables);
  if (!fb::VerifyProgramBuffer(structure)) {
    return Damaged(error, "it is truncated or its structure is broken");
  }
  const fb::Program& file = *fb::GetProgram(bytes.data());
  const size_t offset = schema::ChecksumOffset(bytes);
  if (offset == 0 || schema::FileChecksum(bytes, offset) != file.checksum()) {
    return Damaged(error, "its checksum does not match");
  }
  program.checksum = file.checksum();
  program.format_version = file.format_version();
  if (program.format_version > schema::kFormatVersion) {
    return Fail(error, RNNVM_INVALID_PROGRAM,
                "the program has format version %u, but this rnnvm (%s) reads "
                "only up to version %u. Upgrade rnnvm, or compile the model "
                "with this release.",
                program.format_version, rnnvm_version(),
                schema::kFormatVersion);
  }
  return (program.format_version > 0 && Reader(file, program).Read()) ||
         Damaged(error, "a table holds an invalid number");
}

}  // namespace

std::shared_ptr<const Program> Load(std::span<const std::byte> file,
                                    Block own_copy, Error& error) {
  auto program = std::make_shared<Program>();
  program->file = file;
  program->own_copy = std::move(own_copy);
  if (!Decode(*program, error)) return nullptr;
  Upgrade(*program);
  if (!Verify(*program, error)) return nullptr;
  AnalyzeLoops(*program);
  program->weights = std::make_shared<WeightCache>();
  return program;
}

}  // namespace rnnvm::vm
