// Reads PyTorch's pickles as plain data. Nothing in them is imported or called:
// the few constructors that they may name are recognised from a list.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_PICKLE_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_PICKLE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/common/zip_archive.h"
#include "compiler/import/pytorch/eval/stored_tensor.h"

namespace rnnvm::compiler::torch {

// Objects may be shared, and may contain themselves.
struct Pickled {
  enum class Kind : uint8_t {
    kNone,
    kBool,      // `integer`
    kInt,       // `integer`
    kFloat,     // `real`
    kString,    // `text`
    kTuple,     // `items`
    kList,      // `items`
    kDict,      // `items`: keys and values in turn.
    kGlobal,    // `text`: a qualified name.
    kInstance,  // Class `text`; items[0] is its state, if it has any.
    kSparse,    // `items`: layout, sizes, a flag, the indices and the values.
    kStorage,   // `tensor`, with only its type and storage.
    kTensor,    // `tensor`; items[0] holds its quantization, if it has any.
  };
  Kind kind = Kind::kNone;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<const Pickled*> items;
  StoredTensor tensor;

  // The value of a dict for a string key, or null.
  const Pickled* Find(const std::string& key) const;
};

struct Pickle {
  const Pickled* root = nullptr;
  std::shared_ptr<std::deque<Pickled>> objects;
};

// Reads the member NAME.pkl, whose storages lie in the folder NAME.
absl::StatusOr<Pickle> ReadPickle(const ZipArchive& archive,
                                  const std::string& name);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_PICKLE_H_
