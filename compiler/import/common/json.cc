#include "compiler/import/common/json.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "compiler/import/common/limits.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler {
namespace {

void RefuseKind(Builder& b, const Json& json, const std::string& what,
                const char* kind) {
  Refuse(
      b, "'", what, "' is ", json.is_null() ? "missing" : Excerpt(json),
      ", but must be ", kind,
      ". Change that setting, or if the file is damaged save the model again.");
}

void AppendFloats(Builder& b, const Json& json, std::span<const int64_t> shape,
                  const std::string& what, std::vector<float>& numbers) {
  if (shape.empty()) {
    numbers.push_back(static_cast<float>(RealOf(b, json, what)));
  } else if (!json.is_array() || json.size() != shape[0]) {
    RefuseKind(b, json, what, "a list of the same length as the others");
  } else {
    for (size_t k = 0; k < json.size() && b.ok(); ++k)
      AppendFloats(b, json[k], shape.subspan(1), what, numbers);
  }
}

}  // namespace

absl::StatusOr<std::string> ToStandardJson(std::string_view text) {
  int depth = 0;
  std::string quoted;
  bool in_string = false;
  while (!text.empty()) {
    size_t length = in_string && text[0] == '\\' ? 2 : 1;
    in_string ^= text[0] == '"';
    if (!in_string)
      depth += (text[0] == '[' || text[0] == '{') -
               (text[0] == ']' || text[0] == '}');
    if (depth > kMaxNesting)
      return Invalid("the JSON nests deeper than the limit of ", kMaxNesting);
    const char* quote = "";
    for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
      if (in_string || !text.starts_with(word)) continue;
      length = word.size();
      quote = "\"";
    }
    quoted.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(std::min(length, text.size()));
  }
  return quoted;
}

absl::StatusOr<Json> ParseJson(std::string_view text) {
  constexpr size_t kMaxBytes = 128 << 20;
  if (text.size() > kMaxBytes)
    return Invalid(
        "the JSON is above the limit of 128 MiB. Use a smaller model.");
  RNNVM_ASSIGN_OR_RETURN(const std::string standard, ToStandardJson(text));
  try {
    return Json::parse(standard);
  } catch (const Json::exception& error) {
    return Invalid("the JSON is truncated or damaged (",
                   std::string(error.what()).substr(0, 200),
                   "). Copy or save the file again.");
  }
}

const Json& Member(const Json& object, const std::string& key) {
  static const Json& absent = *new Json;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

std::string Excerpt(const Json& json) {
  constexpr size_t kLongest = 60;
  const std::string text = json.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

double RealOf(Builder& b, const Json& json, const std::string& what) {
  if (json.is_number()) return json.get<double>();
  // ToStandardJson() has quoted those that are not finite.
  double number = 0;
  if (!json.is_string() || !absl::SimpleAtod(json.get<std::string>(), &number))
    RefuseKind(b, json, what, "a number");
  return number;
}

int64_t IntOf(Builder& b, const Json& json, const std::string& what) {
  const double number = RealOf(b, json, what);
  if (std::abs(number) <= kMaxSize && number == std::trunc(number))
    return static_cast<int64_t>(number);
  RefuseKind(b, json, what, "a whole number below the limit of 2^31");
  return 0;
}

std::vector<int64_t> IntsOf(Builder& b, const Json& json,
                            const std::string& what) {
  if (!json.is_array()) return {IntOf(b, json, what)};
  std::vector<int64_t> numbers;
  for (const Json& item : json) {
    for (const int64_t number : IntsOf(b, item, what))
      numbers.push_back(number);
  }
  return numbers;
}

Value FloatsOf(Builder& b, const Json& json, const std::string& what) {
  std::vector<int64_t> shape;
  for (const Json* level = &json; level->is_array(); level = &level->front()) {
    shape.push_back(static_cast<int64_t>(level->size()));
    if (level->empty()) break;
  }
  std::vector<float> numbers;
  AppendFloats(b, json, shape, what, numbers);
  return b.Floats(shape, numbers);
}

const Json& Fields::Get(const std::string& key) {
  read_.insert(key);
  return Member(object_, key);
}

bool Fields::Flag(const std::string& key, bool fallback) {
  if (!Has(key)) return fallback;
  return Get(key).is_boolean() ? Get(key).get<bool>() : Real(key) != 0;
}

double Fields::Real(const std::string& key, std::optional<double> fallback) {
  return !Has(key) && fallback ? *fallback : RealOf(b_, Get(key), key);
}

int64_t Fields::Int(const std::string& key, std::optional<int64_t> fallback) {
  return !Has(key) && fallback ? *fallback : IntOf(b_, Get(key), key);
}

std::vector<int64_t> Fields::Ints(const std::string& key) {
  return IntsOf(b_, Get(key), key);
}

Value Fields::Floats(const std::string& key) {
  return FloatsOf(b_, Get(key), key);
}

int64_t Fields::Count(const std::string& key, std::optional<int64_t> fallback) {
  return Counts(key, 1, fallback)[0];
}

std::vector<int64_t> Fields::Counts(const std::string& key, size_t count,
                                    std::optional<int64_t> fallback) {
  std::vector<int64_t> numbers =
      !Has(key) && fallback ? std::vector{*fallback} : Ints(key);
  if (numbers.size() == 1) numbers.resize(count, numbers[0]);
  if (numbers.size() == count &&
      std::ranges::all_of(numbers, [](int64_t n) { return n > 0; }))
    return numbers;
  RefuseKind(b_, Get(key), key,
             count == 1 ? "positive" : "as many positive numbers as needed");
  return std::vector<int64_t>(count, 1);
}

std::string Fields::String(const std::string& key,
                           const std::string& fallback) {
  if (Get(key).is_string()) return Get(key);
  if (Has(key)) RefuseKind(b_, Get(key), key, "text");
  return fallback;
}

int Fields::Choice(const std::string& key,
                   std::initializer_list<std::string_view> choices) {
  if (!Has(key)) return 0;
  const auto found = std::ranges::find(choices, String(key));
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  RefuseValue(key);
  return 0;
}

void Fields::Ignore(std::initializer_list<const char*> keys) {
  read_.insert(keys.begin(), keys.end());
}

void Fields::RequireOff(std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (Has(key) && Get(key) != false && Get(key) != 0) RefuseValue(key);
  }
}

Value Fields::RefuseValue(const std::string& key) {
  return Refuse(b_, "'", key, "' is ", Excerpt(Get(key)),
                ", which is not supported. Build the model without that, or "
                "export it to ONNX.");
}

void Fields::RefuseUnread() {
  for (const auto& [key, value] : object_.items()) {
    if (read_.contains(key) || value.is_null()) continue;
    Refuse(b_, "the setting '", key, "' (", Excerpt(value),
           ") is unknown, and could change the result. Build the model "
           "without it, or export it to ONNX.");
    return;
  }
}

Value WithShape(Builder& b, Value x, const Shape& shape,
                const std::string& what) {
  bool fits = x.rank() == shape.size();
  for (int axis = 0; fits && axis < x.rank(); ++axis)
    fits = b.Decide(Equal(x.dim(axis), shape[axis])) != false;
  if (!fits) {
    return Fail(b, what, " has the shape ", ir::ToString(x.shape()),
                ", but the layer and its input need ", ir::ToString(shape),
                ". Check any --input, or save the model again.");
  }
  for (int axis = 0; axis < x.rank(); ++axis)
    b.CheckEqual(shape[axis], x.dim(axis), "a size of the input");
  return x;
}

}  // namespace rnnvm::compiler
