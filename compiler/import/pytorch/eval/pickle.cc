#include "compiler/import/pytorch/eval/pickle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <map>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler::torch {
namespace {

using Kind = Pickled::Kind;
using PickledList = std::vector<const Pickled*>;

constexpr size_t kMaxObjects = 1 << 21;

// The names are those of Python's pickle module.
enum Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj,
  kTuple1 = 0x85,
  kTuple2,
  kTuple3,
  kNewTrue,
  kNewFalse,
  kLong1,
};

constexpr std::array<std::pair<std::string_view, ScalarType>, 16>
    kStorageTypes = {{{"Byte", kByte},
                      {"Char", kChar},
                      {"Short", kShort},
                      {"Int", kInt},
                      {"Long", kLong},
                      {"Half", kHalf},
                      {"Float", kFloat},
                      {"Double", kDouble},
                      {"ComplexFloat", kComplexFloat},
                      {"ComplexDouble", kComplexDouble},
                      {"Bool", kBool},
                      {"QInt8", kQInt8},
                      {"QUInt8", kQUInt8},
                      {"QInt32", kQInt32},
                      {"QUInt4x2", kQUInt4x2},
                      {"BFloat16", kBFloat16}}};

// These only attach a type or a flag to their first argument.
bool IsWrapper(const std::string& name) {
  constexpr std::array<std::string_view, 8> kWrappers = {
      "torch._utils._rebuild_parameter",
      "torch._utils._rebuild_parameter_with_state",
      "torch.device",
      "torch.jit._pickle.build_boollist",
      "torch.jit._pickle.build_doublelist",
      "torch.jit._pickle.build_intlist",
      "torch.jit._pickle.build_tensorlist",
      "torch.jit._pickle.restore_type_tag"};
  return std::ranges::find(kWrappers, name) != kWrappers.end();
}

bool IsTensorConstructor(const std::string& name) {
  return name == "torch._utils._rebuild_tensor_v2" ||
         name == "torch._utils._rebuild_qtensor";
}

constexpr std::string_view kSparseConstructor =
    "torch._utils._rebuild_sparse_tensor";

bool IsAllowed(const std::string& name) {
  return name == kSparseConstructor || IsWrapper(name) ||
         IsTensorConstructor(name) || name == "collections.OrderedDict" ||
         name.starts_with("__torch__.") || name.starts_with("torch.per_") ||
         (name.starts_with("torch.") && name.ends_with("Storage"));
}

// The first error sticks, and the helpers then return harmless objects.
class Unpickler {
 public:
  Unpickler(const ZipArchive& archive, std::string folder,
            std::string_view bytes)
      : archive_(archive), folder_(std::move(folder)), rest_(bytes) {}

  absl::StatusOr<Pickle> Read() {
    while (status_.ok()) {
      const auto opcode = static_cast<Opcode>(Unsigned(1));
      if (opcode == kStop) break;
      ReadAtom(opcode);
      if (objects_->size() + stack_.size() + marks_.size() > kMaxObjects)
        Damaged("it has too many objects");
    }
    const Pickled* root = Pop();
    RNNVM_RETURN_IF_ERROR(status_);
    return Pickle{root, objects_};
  }

 private:
  void Damaged(const std::string& cause) {
    status_.Update(Invalid("'", folder_, ".pkl' in the archive is damaged: ",
                           cause, ". Save the model again."));
  }

  std::string_view Take(size_t count) {
    if (count > rest_.size()) Damaged("it is truncated");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint64_t Unsigned(size_t width) {
    const std::string_view bytes = Take(width);
    uint64_t value = 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  int64_t Signed(size_t width) {
    if (width > sizeof(int64_t)) Damaged("an integer is too large");
    if (width == 0 || !status_.ok()) return 0;
    const int unused_bits = 64 - 8 * width;
    return static_cast<int64_t>(Unsigned(width) << unused_bits) >> unused_bits;
  }

  std::string Line() {
    std::string line(Take(rest_.find('\n')));
    Take(1);
    return line;
  }

  void Push(Pickled object) {
    stack_.push_back(&objects_->emplace_back(std::move(object)));
  }

  Pickled* Top() {
    if (stack_.empty()) {
      Damaged("its stack is empty");
      Push({});
    }
    return stack_.back();
  }

  Pickled* Pop() {
    Pickled* top = Top();
    stack_.pop_back();
    return top;
  }

  PickledList PopLast(size_t count) {
    if (count > stack_.size()) Damaged("its stack is too short");
    const auto first = stack_.end() - std::min(count, stack_.size());
    PickledList popped(first, stack_.end());
    stack_.erase(first, stack_.end());
    return popped;
  }

  PickledList PopToMark() {
    if (marks_.empty()) {
      Damaged("a mark is missing");
      return {};
    }
    const size_t mark = marks_.back();
    marks_.pop_back();
    return PopLast(stack_.size() - mark);
  }

  void Extend(Kind kind, const PickledList& items) {
    Pickled* container = Top();
    if (container->kind != kind ||
        (kind == Kind::kDict && items.size() % 2 != 0))
      return Damaged("items are added to the wrong object");
    container->items.insert(container->items.end(), items.begin(), items.end());
  }

  // Each of these three passes the opcodes that are not its own to the next.
  void ReadAtom(Opcode opcode) {
    switch (opcode) {
      case kNone:
        return Push({});
      case kNewTrue:
      case kNewFalse:
        return Push({Kind::kBool, opcode == kNewTrue});
      case kBinInt:
        return Push({Kind::kInt, Signed(4)});
      case kBinInt1:
      case kBinInt2:
        return Push({Kind::kInt, static_cast<int64_t>(
                                     Unsigned(opcode == kBinInt1 ? 1 : 2))});
      case kLong1:
        return Push({Kind::kInt, Signed(Unsigned(1))});
      case kBinFloat: {
        auto bytes = std::bit_cast<std::array<char, 8>>(Unsigned(8));
        std::ranges::reverse(bytes);  // Pickle's floats are big-endian.
        return Push(
            {.kind = Kind::kFloat, .real = std::bit_cast<double>(bytes)});
      }
      case kBinUnicode:
        return Push(
            {.kind = Kind::kString, .text = std::string(Take(Unsigned(4)))});
      default:
        return BuildContainer(opcode);
    }
  }

  void BuildContainer(Opcode opcode) {
    switch (opcode) {
      case kMark:
        return marks_.push_back(stack_.size());
      case kEmptyTuple:
        return Push({Kind::kTuple});
      case kEmptyList:
        return Push({Kind::kList});
      case kEmptyDict:
        return Push({Kind::kDict});
      case kTuple:
        return Push({.kind = Kind::kTuple, .items = PopToMark()});
      case kTuple1:
      case kTuple2:
      case kTuple3:
        return Push(
            {.kind = Kind::kTuple, .items = PopLast(opcode - kTuple1 + 1)});
      case kAppend:
        return Extend(Kind::kList, PopLast(1));
      case kAppends:
        return Extend(Kind::kList, PopToMark());
      case kSetItem:
        return Extend(Kind::kDict, PopLast(2));
      case kSetItems:
        return Extend(Kind::kDict, PopToMark());
      default:
        return Execute(opcode);
    }
  }

  void Execute(Opcode opcode) {
    switch (opcode) {
      case kProto:
        Take(1);
        break;
      case kBinPut:
      case kLongBinPut:
        memo_[Unsigned(opcode == kBinPut ? 1 : 4)] = Top();
        break;
      case kBinGet:
      case kLongBinGet:
        return Recall(Unsigned(opcode == kBinGet ? 1 : 4));
      case kGlobal:
        return PushGlobal();
      case kBinPersId:
        return PushStorage(Pop()->items);
      case kNewObj:
      case kReduce:
        return Construct();
      case kBuild:
        return SetState(Pop());
      default:
        Damaged(
            absl::StrCat("opcode ", opcode, " is not one that PyTorch writes"));
    }
  }

  void Recall(uint64_t key) {
    if (!memo_.contains(key))
      return Damaged("it refers to an object that it has not defined");
    stack_.push_back(memo_[key]);
  }

  void PushGlobal() {
    const std::string module = Line();
    const std::string name = module + "." + Line();
    if (!IsAllowed(name)) {
      status_.Update(
          Invalid("the pickle names '", name,
                  "', which is not allowed: no Python code is run. Keep only "
                  "tensors, numbers, strings and lists in the module."));
    }
    Push({.kind = Kind::kGlobal, .text = name});
  }

  // `id` is ("storage", type, key, device, count).
  void PushStorage(const PickledList& id) {
    if (id.size() != 5) return Damaged("a storage is malformed");
    Pickled storage{.kind = Kind::kStorage, .tensor = {.scalar_type = -1}};
    for (const auto& [name, type] : kStorageTypes) {
      if (id[1]->text == "torch." + std::string(name) + "Storage")
        storage.tensor.scalar_type = type;
    }
    std::shared_ptr<const std::string>& bytes = storages_[id[2]->text];
    if (!bytes) {
      absl::StatusOr<std::string> member =
          archive_.Read(folder_ + "/" + id[2]->text);
      if (!member.ok()) return status_.Update(member.status());
      bytes = std::make_shared<const std::string>(*std::move(member));
    }
    storage.tensor.storage = bytes;
    Push(std::move(storage));
  }

  std::vector<int64_t> Integers(const Pickled& tuple) {
    std::vector<int64_t> integers;
    for (const Pickled* item : tuple.items) {
      if (item->kind != Kind::kInt) Damaged("a tensor's shape is malformed");
      if (integers.size() > kMaxRank) break;
      integers.push_back(item->integer);
    }
    return integers;
  }

  // The arguments start with storage, offset, sizes and strides.
  void PushTensor(const PickledList& arguments, bool is_quantized) {
    if (arguments.size() < 5 || arguments[0]->kind != Kind::kStorage)
      return Damaged("a tensor is malformed");
    StoredTensor storage = arguments[0]->tensor;
    // A seventh argument marks a lazy conjugate, which we would read
    // unconjugated.
    if (IsComplex(storage) && arguments.size() > 6) storage.scalar_type = -1;
    Push(
        {.kind = Kind::kTensor,
         .items = is_quantized ? PickledList{arguments[4]} : PickledList(),
         .tensor = {storage.scalar_type, storage.storage, arguments[1]->integer,
                    Integers(*arguments[2]), Integers(*arguments[3])}});
  }

  void Construct() {
    const PickledList& arguments = Pop()->items;
    const std::string& name = Pop()->text;
    if (IsTensorConstructor(name))
      return PushTensor(arguments, name.ends_with("qtensor"));
    if (name == kSparseConstructor)
      return Push({.kind = Kind::kSparse, .items = arguments});
    if (IsWrapper(name) && !arguments.empty()) {
      // Every object lives in objects_, which is ours to change.
      return stack_.push_back(const_cast<Pickled*>(arguments[0]));
    }
    if (name == "collections.OrderedDict" && arguments.empty())
      return Push({Kind::kDict});
    if (name.starts_with("__torch__.") && arguments.empty())
      return Push({.kind = Kind::kInstance, .text = name});
    Damaged(absl::StrCat("'", name, "' cannot be constructed like this"));
  }

  // A state dict has a state too, which holds only version numbers.
  void SetState(const Pickled* state) {
    if (Top()->kind == Kind::kInstance) Top()->items = {state};
  }

  const ZipArchive& archive_;
  std::string folder_;
  std::string_view rest_;
  absl::Status status_;
  std::shared_ptr<std::deque<Pickled>> objects_ =
      std::make_shared<std::deque<Pickled>>();
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, Pickled*> memo_;
  std::map<std::string, std::shared_ptr<const std::string>> storages_;
};

}  // namespace

const Pickled* Pickled::Find(const std::string& key) const {
  for (size_t index = 0; kind == Kind::kDict && index < items.size();
       index += 2) {
    if (items[index]->text == key) return items[index + 1];
  }
  return nullptr;
}

absl::StatusOr<Pickle> ReadPickle(const ZipArchive& archive,
                                  const std::string& name) {
  RNNVM_ASSIGN_OR_RETURN(const std::string bytes, archive.Read(name + ".pkl"));
  return Unpickler(archive, name, bytes).Read();
}

}  // namespace rnnvm::compiler::torch
