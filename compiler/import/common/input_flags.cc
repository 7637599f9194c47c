// Parses --input and --bind, and matches them to a model's declared inputs.

#include "compiler/import/common/signature.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler {
namespace {

bool IsIdentifier(const std::string& text) {
  return !text.empty() && !absl::ascii_isdigit(text[0]) &&
         std::ranges::all_of(
             text, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

absl::StatusOr<DType> ParseDType(const std::string& text) {
  for (int number = 0; number < kDTypeCount; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (text == NameOf(dtype)) return dtype;
  }
  return Invalid(
      "--input: '", text,
      "' is not a type. Use f32, f16, f64, i64, i32, i16, i8, u8 or bool.");
}

// Names in models may hold any character, so the last '=' ends the name.
absl::StatusOr<DeclaredInput> ParseInputFlag(std::string text) {
  DeclaredInput flag;
  if (const size_t equals = text.rfind('='); equals != std::string::npos) {
    flag.name = text.substr(0, equals);
    text.erase(0, equals + 1);
  }
  if (const size_t colon = text.find(':'); colon != std::string::npos) {
    RNNVM_ASSIGN_OR_RETURN(flag.dtype, ParseDType(text.substr(colon + 1)));
    text.erase(colon);
  }
  flag.shape.emplace();
  if (text.empty()) return flag;
  for (const auto piece : absl::StrSplit(text, ',')) {
    const std::string word(absl::StripAsciiWhitespace(piece));
    int64_t size = 0;
    // Keras's None is no name: it would make all unknown sizes equal.
    if (IsIdentifier(word) && word != "None") {
      flag.shape->push_back({.name = word});
    } else if (absl::SimpleAtoi(word, &size) && size >= 0 && size <= kMaxSize) {
      flag.shape->push_back({.value = size});
    } else {
      return Invalid("--input: '", word, "' is not a size. Use a number up to ",
                     kMaxSize, ", or a name for a dynamic size, as in B,T,40.");
    }
  }
  return flag;
}

std::string ListNames(const std::vector<DeclaredInput>& inputs) {
  if (inputs.empty()) return "The model has no inputs.";
  std::vector<std::string> names;
  for (const DeclaredInput& input : inputs) names.push_back(input.name);
  return absl::StrCat("The model's inputs are: ", absl::StrJoin(names, ", "),
                      ".");
}

absl::StatusOr<size_t> FindInput(const std::vector<DeclaredInput>& inputs,
                                 const std::string& name, const char* flag) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].name == name) return index;
  }
  return Invalid(flag, ": there is no input '", name, "'. ", ListNames(inputs));
}

absl::StatusOr<ir::Value> BoundValue(ir::Builder& b, const DeclaredInput& input,
                                     const std::string& text) {
  const std::vector<DeclaredSize> sizes =
      input.shape.value_or(std::vector<DeclaredSize>());
  for (const DeclaredSize& size : sizes) {
    if (size.value.value_or(1) != 1) {
      return Invalid("--bind: input '", input.name,
                     "' is not a scalar. Pass it when running instead.");
    }
  }
  const std::vector<int64_t> shape(sizes.size(), 1);
  int64_t integer = 0;
  const bool is_integer = absl::SimpleAtoi(text, &integer);
  const DType dtype =
      input.dtype.value_or(is_integer ? DType::kI64 : DType::kF32);
  if (double real = 0; IsFloat(dtype) && absl::SimpleAtod(text, &real))
    return b.Cast(b.Full({shape.begin(), shape.end()}, real, DType::kF64),
                  dtype);
  if (bool truth = false;
      dtype == DType::kBool && absl::SimpleAtob(text, &truth)) {
    return b.Ints(shape, {truth}, dtype);
  }
  if (is_integer && dtype != DType::kBool) {
    const ir::Value value = b.Cast(b.Ints(shape, {integer}), dtype);
    if (value.AsInts() == std::vector{integer}) return value;
  }
  return Invalid("--bind: input '", input.name, "' has type ", NameOf(dtype),
                 ", which cannot hold '", text, "'");
}

}  // namespace

absl::StatusOr<ir::Values> ApplyBinds(ir::Builder& b,
                                      const std::vector<DeclaredInput>& inputs,
                                      const Options& options) {
  ir::Values values(inputs.size());
  for (const std::string& bind : options.binds) {
    const size_t equals = bind.rfind('=');
    if (equals == std::string::npos) {
      return Invalid("--bind: '", bind, "' must be NAME=VALUE, as in sr=16000");
    }
    RNNVM_ASSIGN_OR_RETURN(const size_t index,
                           FindInput(inputs, bind.substr(0, equals), "--bind"));
    if (values[index])
      return Invalid("--bind: input '", inputs[index].name, "' is bound twice");
    RNNVM_ASSIGN_OR_RETURN(
        values[index], BoundValue(b, inputs[index], bind.substr(equals + 1)));
  }
  return values;
}

absl::StatusOr<Overrides> MatchInputFlags(
    const std::vector<DeclaredInput>& inputs, const ir::Values& bound,
    const Options& options) {
  Overrides overrides;
  std::vector<DeclaredInput> unnamed;
  for (const std::string& text : options.inputs) {
    RNNVM_ASSIGN_OR_RETURN(DeclaredInput flag, ParseInputFlag(text));
    if (flag.name.empty()) {
      unnamed.push_back(std::move(flag));
      continue;
    }
    RNNVM_ASSIGN_OR_RETURN(const size_t index,
                           FindInput(inputs, flag.name, "--input"));
    if (bound[index] || !overrides.emplace(index, flag).second) {
      return Invalid("input '", flag.name,
                     "' is given twice by --input or --bind. Keep one.");
    }
  }
  std::vector<size_t> open;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!bound[index] && !overrides.contains(index)) open.push_back(index);
  }
  if (unnamed.size() > open.size()) {
    return Invalid(options.inputs.size(),
                   " inputs are given, which is too many. ", ListNames(inputs));
  }
  if (unnamed.size() < open.size()) {
    std::erase_if(open, [&](size_t index) { return inputs[index].is_number; });
  }
  for (size_t k = 0; k < unnamed.size(); ++k) {
    if (k == open.size()) {
      return Invalid("there are more --input flags than tensor inputs. ",
                     ListNames(inputs));
    }
    overrides[open[k]] = unnamed[k];
  }
  return overrides;
}

}  // namespace rnnvm::compiler
