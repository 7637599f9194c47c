// A verified program. Its tables point into the bytes of its file.

#ifndef RNNVM_VM_LOAD_PROGRAM_H_
#define RNNVM_VM_LOAD_PROGRAM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "schema/call.h"
#include "schema/opcodes.h"
#include "vm/error.h"
#include "vm/memory.h"

namespace rnnvm::vm {

class WeightCache;

inline constexpr int kMaxNesting = 64;
inline constexpr size_t kMaxFileBytes = (size_t{1} << 31) - 2;
struct Register {
  Storage storage = Storage::kTemporary;
  DType dtype = DType::kF32;
  std::span<const std::byte> data;
  // From the verifier: the instructions between which its contents matter.
  int first_use = -1;
  int last_use = -1;
  bool grows = false;
};

struct View {
  int reg = 0;
  int offset = 0;
  int index = -1;
  std::span<const int32_t> sizes;
  std::span<const int32_t> strides;
};

struct Instruction {
  const schema::OpcodeInfo* info = nullptr;
  std::span<const int32_t> tensors;
  std::span<const int32_t> scalars;
  std::span<const int64_t> ints;
  std::span<const float> floats;
  const char* source = "";
  const char* message = "";
  const char* layer = "";
  // From the verifier: the Else or End that closes the block that it opens.
  int closer = -1;
  // For a Loop, why it runs step by step. Null if it runs fused.
  const char* obstacle = nullptr;

  Opcode opcode() const { return info->opcode; }
  const schema::Record& record() const { return *info->record; }
};

struct Port {
  rnnvm_tensor_info info = {};
  int reg = 0;
  std::span<const int32_t> sizes;
  int time_axis = -1;
};

struct State {
  Port current;
  int next = 0;
  int initial = 0;
  int batch_axis = -1;
  bool guards_size = false;
  bool ties_rows = false;
  bool slides = false;
  std::span<const int64_t> settled;
};

struct Program {
  bool IsConstant(int scalar) const { return scalar < constants.size(); }
  // The scalars that hold a value before any instruction runs.
  int preset_scalars() const {
    return static_cast<int>(constants.size() + size_names.size());
  }

  std::span<const std::byte> file;
  Block own_copy;  // Holds `file`, unless that is borrowed.
  uint32_t format_version = 0;
  uint64_t checksum = 0;
  std::span<const int64_t> constants;
  std::vector<const char*> size_names;
  int scalar_count = 0;
  std::vector<Register> registers;
  std::vector<View> views;
  std::vector<Instruction> instructions;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<State> states;
  int hop = 0;
  int delay = 0;
  std::vector<const char*> state_hints;
  const char* python_call = "";
  std::vector<std::pair<const char*, const char*>>
      metadata;  // Keys and values.
  // The operand lists that the loader has lengthened.
  std::vector<std::shared_ptr<void>> upgraded;
  std::shared_ptr<WeightCache> weights;
};

// Null, with `error` set, unless the bytes are a sound program.
std::shared_ptr<const Program> Load(std::span<const std::byte> file,
                                    Block own_copy, Error& error);

}  // namespace rnnvm::vm

struct rnnvm_program {
  std::shared_ptr<const rnnvm::vm::Program> program;
};

#endif  // RNNVM_VM_LOAD_PROGRAM_H_
