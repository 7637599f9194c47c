// Collects registers and instructions, and writes the FlatBuffer.

#ifndef RNNVM_COMPILER_CODEGEN_WRITER_H_
#define RNNVM_COMPILER_CODEGEN_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/codegen/strided_view.h"
#include "compiler/options.h"

namespace rnnvm::codegen {

// A scalar register. Each bank is numbered on its own until the file is
// written.
struct Scalar {
  enum Bank : uint8_t { kConstant, kSize, kComputed, kNone };
  Bank bank = kNone;
  int number = 0;

  auto operator<=>(const Scalar&) const = default;
};

struct Instruction {
  Opcode opcode = Opcode::kEnd;
  std::vector<StridedView> tensors;
  std::vector<Scalar> scalars;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::string message;
  std::string layer;
};

class Writer {
 public:
  Writer() : scopes_(1) {}

  // The node in the user's model that the next instructions come from.
  void SetSource(const std::string& source) { source_ = String(source); }

  int NewRegister(Storage storage, DType dtype);
  DType TypeOf(const StridedView& place) const {
    return registers_[place.reg].dtype;
  }
  // Holds the elements in row-major order, as `dtype`. Equal contents share a
  // register.
  int Weight(const Tensor& elements, DType dtype);

  Scalar NewScalar() { return {Scalar::kComputed, computed_count_++}; }
  // Emits whatever computes `x` and is not in scope yet.
  Scalar Compute(const Expr& x);
  bool CanCompute(const Expr& x) const;
  bool CanCompute(const Shape& shape) const;
  void Define(const Expr& symbol, Scalar scalar);

  // Opcodes that open or close a block also bound the scalars defined in it.
  void Emit(Instruction instruction);
  // A scope without a block, for one step of an unrolled loop.
  void PushScope() { scopes_.emplace_back(); }
  void PopScope() { scopes_.pop_back(); }
  size_t instruction_count() const { return instructions_.size(); }

  void AddInput(const ir::Port& port, const StridedView& place);
  void AddOutput(const ir::Port& port, const StridedView& place);
  // `order` is that in which the file declares the axes of `current`.
  void AddState(const ir::State& state, const StridedView& current,
                const Order& order, int next, int initial, bool slides);

  absl::StatusOr<std::string> Finish(const ir::Graph& graph,
                                     const compiler::Options& options) const;

 private:
  friend class Serializer;

  struct Register {
    Storage storage;
    DType dtype;
    std::vector<std::byte> data;
  };
  struct View {
    int reg = 0;
    Scalar offset;
    Scalar index;
    std::vector<Scalar> sizes;
    std::vector<Scalar> strides;

    auto operator<=>(const View&) const = default;
  };
  struct Encoded {
    Instruction instruction;  // Without its tensors.
    std::vector<int> views;
    int source = -1;
    int message = -1;
    int layer = -1;
  };
  struct Port {
    std::string name;
    int reg = 0;
    std::vector<Scalar> sizes;
    std::vector<int> size_names;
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
    std::vector<int64_t> settled;
  };

  int String(const std::string& text);
  int ViewNumber(const StridedView& place);
  Port MakePort(const std::string& name, const StridedView& place,
                int time_axis = -1);
  const Scalar* Find(const ir::Fingerprint& key) const;
  Scalar Apply(Opcode opcode, Scalar a, Scalar b);
  Scalar ComputeAtom(const ir::Atom& atom);

  std::vector<Register> registers_;
  std::multimap<uint64_t, int> weights_;
  std::map<int64_t, int> constants_;
  std::vector<std::string> size_names_;
  int computed_count_ = 0;
  std::vector<std::map<ir::Fingerprint, Scalar>> scopes_;
  std::map<View, int> views_;
  std::map<std::string, int> strings_;
  int source_ = -1;
  std::vector<Encoded> instructions_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<State> states_;
  bool has_unknown_symbol_ = false;
};

}  // namespace rnnvm::codegen

#endif  // RNNVM_COMPILER_CODEGEN_WRITER_H_
