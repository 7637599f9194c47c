// The records of the instructions that the VM carries out itself.

#include "schema/records/rules.h"

namespace rnnvm::schema::records {
namespace {

bool AreScalars(const Call& call) {
  return std::ranges::all_of(
      call.tensors, [](const Tensor& x) { return Fits(x, {}, DType::kI64); });
}

// No pass sees these, so they share the properties that are for passes.
constexpr Record Builtin(
    uint32_t since, const char* summary, const char* scalars,
    const char* tensors = "", int ints = 0,
    bool (*has_valid_attributes)(const Attributes&) = NoAttributes) {
  return {since,
          summary,
          tensors,
          scalars,
          ints,
          /*floats=*/0,
          has_valid_attributes,
          AreScalars,
          NoWeights,
          NoArithmetic,
          MayFail,
          MixesLast<kWhole>,
          /*takes_any_rank=*/false,
          Layout::kRowMajor};
}

}  // namespace

constinit const Record
    kAlloc =
        Builtin(1, "Gives the register ints[0] this many elements", "r", "", 1),
    kGrow =
        Builtin(1, "Changes that number, and keeps the contents", "r", "", 1),
    kCheck =
        Builtin(1, "Fails if the first is 0; the rest fill the message", "r*"),
    kIf = Builtin(1, "Runs up to Else unless the scalar is 0", "r"),
    kElse = Builtin(1, "Runs up to End if it is 0", ""),
    kLoop = Builtin(1, "Counts over 0..n-1, downwards if ints[0] is 1", "dr",
                    "", 1, FirstIsBelow<2>),
    kWhile =
        Builtin(1, "Directly in a Loop: leaves it if the scalar is 0", "r"),
    kEnd = Builtin(1, "Closes an If, a Loop or a Recurrence", ""),
    kVariable = Builtin(1, "Defines a scalar that Assign may change", "dr"),
    kAssign = Builtin(1, "Changes a variable", "ar"),
    kReadScalar = Builtin(1, "Reads an i64 tensor of rank 0", "d", "r"),
    kWriteScalar = Builtin(1, "Writes an i64 tensor of rank 0", "r", "w"),
    kAdd = Builtin(1, "a + b", "drr"), kMul = Builtin(1, "a * b", "drr"),
    kFloorDiv = Builtin(1, "a / b, rounded down", "drr"),
    kMin = Builtin(1, "The smaller of a and b", "drr"),
    kMax = Builtin(1, "The larger of a and b", "drr"),
    kEqual = Builtin(1, "1 if a == b, else 0", "drr"),
    kLess = Builtin(1, "1 if a < b, else 0", "drr");

}  // namespace rnnvm::schema::records
