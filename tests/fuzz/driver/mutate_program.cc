#include <array>

#include "schema/program_generated.h"
#include "tests/fuzz/driver/mutators.h"

namespace rnnvm::fuzz {
namespace {

template <typename T>
bool IsEmpty(const flatbuffers::Vector<T>* vector) {
  return vector == nullptr || vector->size() == 0;
}

template <typename T>
void ChangeElement(const flatbuffers::Vector<T>* vector, Dice& dice) {
  if (IsEmpty(vector)) return;
  auto* elements = const_cast<T*>(vector->data());
  T& element = elements[dice.Below(vector->size())];
  element = dice.OneIn(4) ? elements[dice.Below(vector->size())]
                          : static_cast<T>(dice.Near(element));
}

// Does nothing to a field that the file leaves at its default.
template <typename T, typename Table>
void ChangeField(const Table* table, flatbuffers::voffset_t field, Dice& dice) {
  auto* raw = reinterpret_cast<flatbuffers::Table*>(const_cast<Table*>(table));
  raw->SetField<T>(field, static_cast<T>(dice.Near(raw->GetField<T>(field, 0))),
                   0);
}

template <typename T>
const T* Any(const flatbuffers::Vector<flatbuffers::Offset<T>>* tables,
             Dice& dice) {
  return tables->Get(dice.Below(tables->size()));
}

void ChangeView(const fb::View* view, Dice& dice) {
  constexpr std::array kFields = {fb::View::VT_REGISTER_, fb::View::VT_OFFSET,
                                  fb::View::VT_INDEX};
  if (dice.OneIn(3))
    return ChangeField<int32_t>(view, dice.Pick(kFields), dice);
  ChangeElement(dice.OneIn(2) ? view->sizes() : view->strides(), dice);
}

void ChangeInstruction(const fb::Instruction* instruction, Dice& dice) {
  if (dice.OneIn(6))
    return ChangeField<uint8_t>(instruction, fb::Instruction::VT_OPCODE, dice);
  if (dice.OneIn(3)) return ChangeElement(instruction->ints(), dice);
  ChangeElement(dice.OneIn(2) ? instruction->tensors() : instruction->scalars(),
                dice);
}

}  // namespace

std::string MutateProgram(std::string bytes, Dice& dice) {
  flatbuffers::Verifier structure(
      reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (bytes.size() < 8 || !fb::VerifyProgramBuffer(structure))
    return MutateBytes(bytes);
  const fb::Program& program = *fb::GetProgram(bytes.data());
  if (IsEmpty(program.views()) || IsEmpty(program.instructions()) ||
      IsEmpty(program.registers()))
    return MutateBytes(bytes);
  const size_t choice = dice.Below(10);
  if (choice < 3) {
    ChangeElement(program.constants(), dice);
  } else if (choice < 6) {
    ChangeView(Any(program.views(), dice), dice);
  } else if (choice < 9) {
    ChangeInstruction(Any(program.instructions(), dice), dice);
  } else {
    ChangeField<uint8_t>(
        Any(program.registers(), dice),
        dice.OneIn(2) ? fb::Register::VT_DTYPE : fb::Register::VT_STORAGE,
        dice);
  }
  return bytes;
}

}  // namespace rnnvm::fuzz
