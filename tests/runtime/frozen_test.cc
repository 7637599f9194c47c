// Every file that a release wrote opens in this one, and gives its answers, on
// every platform. tests/compatibility/freeze.py records them.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "kernels/reference/element.h"
#include "tests/runtime/frozen_files.h"

namespace rnnvm::frozen {
namespace {

std::vector<int64_t> SizesOf(const int64_t* shape, int rank) {
  return {shape, shape + rank};
}

// With the tolerances of `rnnvm check`. Integers must be equal.
void ExpectAnswer(const rnnvm_output& got, const rnnvm_input& want,
                  double absolute, double relative) {
  ASSERT_EQ(SizesOf(got.shape, got.rank), SizesOf(want.shape, want.rank));
  const Tensor ours = {const_cast<void*>(got.data),
                       static_cast<DType>(got.dtype)};
  const Tensor theirs = {const_cast<void*>(want.data),
                         static_cast<DType>(want.dtype)};
  int64_t count = 1;
  for (const int64_t size : ShapeOf(got)) count *= size;
  for (int64_t i = 0; i < count; ++i) {
    const std::byte* at = kernels::AddressAt(ours, i);
    const std::byte* wanted = kernels::AddressAt(theirs, i);
    const double x = kernels::LoadFloat(at, ours.dtype);
    const double y = kernels::LoadFloat(wanted, theirs.dtype);
    if (!IsFloat(ours.dtype) && !IsFloat(theirs.dtype)) {
      ASSERT_EQ(kernels::LoadInteger(at, ours.dtype),
                kernels::LoadInteger(wanted, theirs.dtype))
          << "element " << i;
    } else if (std::isfinite(y)) {
      ASSERT_NEAR(x, y, absolute + relative * std::abs(y)) << "element " << i;
    } else {
      ASSERT_TRUE(std::isnan(y) ? std::isnan(x) : x == y)
          << "element " << i << " is " << x << ", not " << y;
    }
  }
}

class ReleasedProgram : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    Result<Program> loaded = Program::Load(File("program.rvm"));
    ASSERT_TRUE(loaded) << loaded.message();
    program = *std::move(loaded);
    context = *program.CreateContext();
  }

  static std::string File(const char* name) { return PathOf(GetParam(), name); }

  // The arrays of a program with state have a first axis of calls.
  void ExpectAnswersOfCall(int64_t call, double absolute = 1e-5,
                           double relative = 0) {
    const auto part = [&](const Array& array) {
      return has_calls ? array.OfCall(call) : array.Whole();
    };
    std::vector<rnnvm_input> given;
    std::ranges::transform(inputs, std::back_inserter(given), part);
    std::vector<rnnvm_output> outputs(answers.size());
    const Status status = context.Run(given, outputs);
    ASSERT_TRUE(status) << status.message();
    for (size_t k = 0; k < outputs.size(); ++k) {
      SCOPED_TRACE(program.output(k)->name);
      ExpectAnswer(outputs[k], part(answers[k]), absolute, relative);
    }
  }

  Program program;
  Context context;
  const bool has_calls = std::filesystem::exists(File("whole.state"));
  const std::vector<Array> inputs = ArraysOf(GetParam(), "inputs.npz");
  const std::vector<Array> answers = ArraysOf(GetParam(), "outputs.npz");
};

TEST_P(ReleasedProgram, GivesItsAnswers) {
  for (const rnnvm_device device : {RNNVM_DEVICE_REFERENCE, RNNVM_DEVICE_CPU}) {
    SCOPED_TRACE(device);
    rnnvm_options options = DefaultOptions();
    options.device = device;
    context = *program.CreateContext(options);
    // With int8 weights the CPU rounds the activations too, which reach 1.
    const bool rounds =
        device == RNNVM_DEVICE_CPU && GetParam().ends_with("int8");
    for (int64_t call = 0; call < (has_calls ? inputs[0].view.shape[0] : 1);
         ++call)
      ExpectAnswersOfCall(call, rounds ? 0.02 : 1e-5, 1e-4);
  }
}

class ReleasedState : public ReleasedProgram {};

TEST_P(ReleasedState, ContinuesItsStream) {
  ASSERT_TRUE(context.RestoreState(Contents(File("whole.state"))));
  ExpectAnswersOfCall(1);
  ExpectAnswersOfCall(2);
}

class ReleasedRow : public ReleasedProgram {};

TEST_P(ReleasedRow, ContinuesItsStream) {
  ExpectAnswersOfCall(0);
  ASSERT_TRUE(context.ResetRow(0));
  ASSERT_TRUE(context.RestoreRow(0, Contents(File("row0.state"))));
  ExpectAnswersOfCall(1);
}

std::string TestName(const testing::TestParamInfo<std::string>& test) {
  std::string name = test.param;
  std::ranges::replace(name, '/', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Files, ReleasedProgram,
                         testing::ValuesIn(FoldersWith("program.rvm")),
                         TestName);
INSTANTIATE_TEST_SUITE_P(Files, ReleasedState,
                         testing::ValuesIn(FoldersWith("whole.state")),
                         TestName);
INSTANTIATE_TEST_SUITE_P(Files, ReleasedRow,
                         testing::ValuesIn(FoldersWith("row0.state")),
                         TestName);

}  // namespace

}  // namespace rnnvm::frozen
