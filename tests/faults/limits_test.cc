// Past each limit of docs/cli.md comes a refusal, in bounded time and memory.

#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/faults/process.h"
#include "tests/support/model_files.h"

namespace rnnvm::testing {
namespace {

using ::testing::HasSubstr;

class LimitsTest : public CommandTest {
 protected:
  Outcome Compile(const std::string& model, Words flags = {}) const {
    flags.insert(flags.begin(), {"compile", model, "-o", Path("out.rvm")});
    return Process(flags).Wait();
  }

  static std::string Message(const Outcome& outcome) {
    EXPECT_EQ(outcome.status, 1);
    return outcome.err;
  }

  std::string OnnxRefusal(const std::string& nodes) const {
    const std::string graph =
        "g (float[1] x, bool c) => (float[N] y) {" + nodes + "}";
    return Message(Compile(Write("model.onnx", OnnxModel(graph))));
  }

  std::string ScriptRefusal(const Words& lines) const {
    return Message(
        Compile(Write("model.pt", ScriptModel(lines)), {"--input", "N"}));
  }
};

std::string NestedBranches(int depth) {
  std::string nodes = "y = Neg(x)";
  for (int level = 0; level < depth; ++level) {
    nodes =
        absl::StrCat("y = If(c) <then_branch = t () => (float[1] y) {", nodes,
                     "}, else_branch = e () => (float[1] y) { y = Abs(x) }>");
  }
  return nodes;
}

// `count` nodes of the form v1 = op(v0, ...), after those that make v0.
std::string Chain(const std::string& shape, const std::string& op, int count) {
  std::string nodes = absl::StrCat(
      "shape = Constant<value = int64[2] {", shape,
      "}>() ones = ConstantOfShape<value = float[1] {1}>(shape) "
      "axis = Constant<value = int64 {1}>() v0 = CumSum(ones, axis) ");
  for (int k = 0; k < count; ++k) {
    absl::StrAppend(&nodes, "v", k + 1, " = ", op, "(v", k, ", v", k, ") ");
  }
  return absl::StrCat(nodes, "y = Add(x, v", count, ")");
}

TEST_F(LimitsTest, FileSize) {
  const std::string sparse = Write("large", "");
  std::filesystem::resize_file(sparse, 3'000'000'000);
  EXPECT_THAT(Message(Compile(sparse)), HasSubstr("2 GiB"));
  EXPECT_THAT(
      Message(
          Process({"run", FixturePath("lstm/model.onnx.onnx"), sparse}).Wait()),
      HasSubstr("2 GiB"));
}

TEST_F(LimitsTest, UnpackedSize) {
  constexpr size_t kSizeInDirectoryEntry = 24;
  std::string archive = ScriptModel({"return x"});
  for (size_t at = 0;
       (at = archive.find("PK\1\2", at + 1)) != std::string::npos;)
    archive[at + kSizeInDirectoryEntry + 3] =
        0x30;  // Each of three is 768 MiB.
  EXPECT_THAT(Message(Compile(Write("model.pt", archive))),
              HasSubstr("unpacks to more"));
}

TEST_F(LimitsTest, Nesting) {
  EXPECT_THAT(OnnxRefusal(NestedBranches(150)), HasSubstr("nest"));
  EXPECT_THAT(ScriptRefusal({"return " + std::string(100'000, '(')}),
              HasSubstr("limit"));
  EXPECT_THAT(ScriptRefusal({"return (self).forward(x, )"}),
              HasSubstr("limit"));
}

TEST_F(LimitsTest, NodeCount) {
  // Each method calls the next one twice.
  Words lines;
  for (int k = 0; k < 40; ++k) {
    lines.push_back(
        absl::StrCat("return (self).f", k, "((self).f", k, "(x, ), )\n  def f",
                     k, "(self: __torch__.Net, x: Tensor) -> Tensor:"));
  }
  lines.emplace_back("return x");
  EXPECT_THAT(ScriptRefusal(lines), HasSubstr("limit of 2000000 steps"));
  EXPECT_THAT(ScriptRefusal({"return [" + std::string(5'000'000, ',')}),
              HasSubstr("tokens"));
}

TEST_F(LimitsTest, Rank) {
  EXPECT_THAT(
      OnnxRefusal(
          "axes = Constant<value = int64[8] {0, 1, 2, 3, 4, 5, 6, 7}>() "
          "y = Unsqueeze(x, axes)"),
      HasSubstr("rank 9, and the limit is 8"));
}

TEST_F(LimitsTest, Unrolling) {
  const Outcome outcome =
      Compile(FixturePath("lstm/model.onnx.onnx"),
              {"--input", "1,100000000,3", "--unroll", "full"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("4096"));
  EXPECT_LT(std::filesystem::file_size(Path("out.rvm")), 100'000);
}

TEST_F(LimitsTest, ArithmeticOnSizes) {
  Words lines(4000, "n = torch.floordiv(torch.mul(torch.add(n, 1), 3), 2)");
  lines.front() = "n = torch.size(x, 0)";
  lines.back() = "return torch.select(x, 0, n)";
  EXPECT_THAT(ScriptRefusal(lines), HasSubstr("limit of 1000 steps"));
}

TEST_F(LimitsTest, EvaluationWhileCompiling) {
  EXPECT_THAT(OnnxRefusal(Chain("1, 1000", "Concat<axis = 0>", 40)),
              HasSubstr("limit"));
  EXPECT_THAT(OnnxRefusal(Chain("500, 500", "MatMul", 1000)),
              HasSubstr("limit"));
  EXPECT_THAT(OnnxRefusal(Chain("1000, 1000", "Add", 1000)),
              HasSubstr("limit"));
  EXPECT_THAT(OnnxRefusal(Chain("1, 2147483648", "Add", 1)),
              HasSubstr("limit of 2147483647"));
  EXPECT_THAT(OnnxRefusal(Chain("2000000000, 2000000000", "Add", 1)),
              HasSubstr("too large"));
}

}  // namespace
}  // namespace rnnvm::testing
