// Reads JSON as Python writes it, and the settings and tensors that it holds.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_JSON_H_
#define RNNVM_COMPILER_IMPORT_COMMON_JSON_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/common/ir_names.h"
#include "nlohmann/json.hpp"

namespace rnnvm::compiler {

using Json = nlohmann::json;

// Quotes the bare Infinity and NaN that Python writes, which are not JSON, and
// limits the nesting.
absl::StatusOr<std::string> ToStandardJson(std::string_view text);
absl::StatusOr<Json> ParseJson(std::string_view text);

// Null if `object` has no such member, or is no object.
const Json& Member(const Json& object, const std::string& key);
// Short text for a message.
std::string Excerpt(const Json& json);

// These refuse anything else, naming `what`. 12, 12.0 and 1.2e1 are the same,
// and an integer is at most kMaxSize in magnitude.
double RealOf(Builder& b, const Json& json, const std::string& what);
int64_t IntOf(Builder& b, const Json& json, const std::string& what);
// One integer, or a list of them, whose nesting is dropped.
std::vector<int64_t> IntsOf(Builder& b, const Json& json,
                            const std::string& what);
// The f32 constant of a number or of nested lists.
Value FloatsOf(Builder& b, const Json& json, const std::string& what);

// The members of an object, which remembers those that were read. One that is
// null counts as absent, and one without a fallback is required.
class Fields {
 public:
  Fields(Builder& b, const Json& object) : b_(b), object_(object) {}

  const Json& Get(const std::string& key);
  bool Has(const std::string& key) { return !Get(key).is_null(); }
  bool Flag(const std::string& key, bool fallback = false);
  double Real(const std::string& key, std::optional<double> fallback = {});
  int64_t Int(const std::string& key, std::optional<int64_t> fallback = {});
  // IntsOf() and FloatsOf() the member.
  std::vector<int64_t> Ints(const std::string& key);
  Value Floats(const std::string& key);
  // A positive integer; 1 after a failure.
  int64_t Count(const std::string& key, std::optional<int64_t> fallback = {});
  // `count` positive integers, which one number may stand for.
  std::vector<int64_t> Counts(const std::string& key, size_t count,
                              std::optional<int64_t> fallback = {});
  std::string String(const std::string& key, const std::string& fallback = "");
  // The position of the value among `choices`, of which the first is the
  // default.
  int Choice(const std::string& key,
             std::initializer_list<std::string_view> choices);

  void Ignore(std::initializer_list<const char*> keys);
  // Refuses any of these that is present, and neither false nor 0.
  void RequireOff(std::initializer_list<const char*> keys);
  // Refuses the member's value as one that is not implemented.
  Value RefuseValue(const std::string& key);
  void RefuseUnread();

 private:
  Builder& b_;
  const Json& object_;
  std::set<std::string> read_;
};

// Fails, naming `what`, unless `x` has this shape. Returns `x`.
Value WithShape(Builder& b, Value x, const Shape& shape,
                const std::string& what);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_JSON_H_
