// Gets and sets one tensor of the state.

#include <algorithm>
#include <string_view>

#include "vm/run/state.h"
#include "vm/run/type_text.h"

namespace rnnvm::vm {
namespace {

// The declared sizes of `port`, and for a dynamic one that of the axis of
// `known` that has the same name. Any other stays -1.
Sizes SizesLike(const Port& port, const Port& known, const Sizes& known_sizes) {
  Sizes sizes = {};
  for (int axis = 0; axis < port.info.rank; ++axis) {
    const auto same = std::ranges::find(known.sizes, port.sizes[axis]);
    sizes[axis] = port.info.shape[axis] < 0 && same != known.sizes.end()
                      ? known_sizes[same - known.sizes.begin()]
                      : port.info.shape[axis];
  }
  return sizes;
}

}  // namespace

int StateStore::Find(const char* name, Error& error) const {
  for (int k = 0; k < std::ssize(entries_); ++k) {
    if (std::string_view(name) == entries_[k].declared->current.info.name)
      return k;
  }
  Fail(error, RNNVM_INVALID_ARGUMENT,
       "the program has no state '%s'. `rnnvm inspect` lists its state.", name);
  return -1;
}

bool StateStore::Get(const char* name, rnnvm_output& value,
                     Error& error) const {
  const int index = Find(name, error);
  if (index < 0) return false;
  const Entry& entry = entries_[index];
  const Port& port = entry.declared->current;
  Sizes sizes = entry.started ? entry.sizes : entry.bound_sizes;
  if (!entry.started && !is_bound_) sizes = SizesLike(port, {}, {});
  const std::optional<size_t> bytes = BytesOf(port, sizes);
  if (!bytes) {
    return Fail(error, RNNVM_INVALID_ARGUMENT,
                "the batch size of the state '%s' is not known yet. Reserve, "
                "run or select rows first.",
                name);
  }
  value.dtype = port.info.dtype;
  value.rank = port.info.rank;
  std::ranges::copy(sizes, value.shape);
  if (value.buffer == nullptr) return true;
  if (value.capacity < *bytes) {
    return Fail(error, RNNVM_OUTPUT_TOO_SMALL,
                "the state '%s' takes %zu bytes, but the buffer holds %zu. "
                "Pass a larger one.",
                name, *bytes, value.capacity);
  }
  if (entry.started) {
    machine_.Fetch(value.buffer, entry.data(), *bytes);
  } else {
    RepeatInitial(entry, {static_cast<std::byte*>(value.buffer), *bytes}, 0);
  }
  if (!machine_.AwaitDevice(error)) return false;
  value.data = value.buffer;
  return true;
}

bool StateStore::Set(const char* name, const rnnvm_input& value, Error& error) {
  const int index = Find(name, error);
  if (index < 0) return false;
  Entry& target = entries_[index];
  const Port& port = target.declared->current;
  const rnnvm_tensor_info& info = port.info;
  Sizes sizes = {};
  std::copy_n(value.shape, std::clamp(value.rank, 0, kMaxRank), sizes.begin());
  const std::optional<size_t> bytes = BytesOf(port, sizes);
  const auto refuse = [&](const TypeText& wanted, const char* remedy) {
    return Fail(error, RNNVM_INVALID_INPUT,
                "the state '%s' must be %s, but is given %s. %s", name,
                wanted.c_str(),
                TypeText(value.dtype, value.rank, value.shape).c_str(), remedy);
  };
  if (value.dtype != info.dtype || value.rank != info.rank || !bytes ||
      sizes != SizesLike(port, port, sizes))
    return refuse({info.dtype, info.rank, nullptr, info.size_names},
                  "Convert or reshape it.");
  if (target.started && sizes != target.sizes)
    return refuse({info.dtype, info.rank, target.sizes.data()},
                  "Reset the state, or select its rows, before changing the "
                  "batch size.");
  if (value.data == nullptr && *bytes > 0) {
    return Fail(error, RNNVM_INVALID_ARGUMENT,
                "the memory given for the state '%s' is null or too short. "
                "Give all the elements of its shape.",
                name);
  }
  // The states that share its batch size start too, and flags become those of a
  // context that has run. The first pass only makes room.
  const int batch = target.declared->batch_axis;
  for (const bool applies : {false, true}) {
    for (Entry& entry : entries_) {
      const Port& other = entry.declared->current;
      const Sizes shape = SizesLike(other, port, sizes);
      const std::optional<size_t> count = BytesOf(other, shape);
      const bool is_fixed = shape == SizesLike(other, {}, {});
      const bool settles = batch >= 0 && !entry.declared->settled.empty();
      if (entry.started || !count ||
          (is_fixed && !settles && &entry != &target))
        continue;
      if (!machine_.Provide(entry.current, *count, error) ||
          !ProvideInitial(entry, *count, error))
        return false;
      if (!applies) continue;
      entry.Hold(shape, *count);
      machine_.Copy(entry.data(), entry.initial.data(), *count);
      if (settles) Settle(entry, sizes[batch]);
    }
  }
  machine_.Store(target.data(), value.data, *bytes);
  target.was_set = true;
  return true;
}

// A module that makes its state in its first call has a flag for that: has_run
// for all its attributes, or NAME.is_set for one. Set() could not raise a flag
// that has no settled value.
bool StateStore::CheckFirstCall(Error& error) const {
  constexpr std::string_view kSuffix = ".is_set";
  for (const Entry& flag : entries_) {
    const std::string_view name = flag.declared->current.info.name;
    if (flag.started || (name != "has_run" && !name.ends_with(kSuffix)))
      continue;
    const std::string_view owner =
        name == "has_run" ? "" : name.substr(0, name.size() - kSuffix.size());
    for (const Entry& entry : entries_) {
      const char* other = entry.declared->current.info.name;
      if (!entry.was_set || !std::string_view(other).starts_with(owner))
        continue;
      return Fail(error, RNNVM_INVALID_ARGUMENT,
                  "the module's first call would overwrite the state '%s', "
                  "which was set. Copy '%s' as well, or reset the state and "
                  "run once before setting it.",
                  other, flag.declared->current.info.name);
    }
  }
  return true;
}

}  // namespace rnnvm::vm
