#include <map>
#include <string>

#include "gmock/gmock.h"
#include "tests/support/command_test_base.h"
#include "tests/support/model_files.h"

namespace rnnvm::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class TorchTest : public CommandTest {
 protected:
  std::string Script(const Words& lines,
                     const std::string& pickle = kEmptyModule) const {
    return Write("model.pt", ScriptModel(lines, pickle));
  }

  std::string RefusalOf(const Words& lines) const {
    return Refusal(Script(lines), {"--input", "N"});
  }
};

TEST_F(TorchTest, RefusalsGiveThePythonThatHelps) {
  const std::map<std::string, Words> causes = {
      {"state_dict.pt", {"state_dict", "torch.export.save("}},
      {"module.pt", {"nn.Module", "torch.export.save("}},
      {"dropout.trace.pt", {"training mode", "model.eval()"}},
      {"dropout.export.pt2", {"training mode", "model.eval()"}},
      {"singular.export.pt2",
       {"linalg_det", "linalg_svdvals", "--keep-output"}},
      {"singular.script.pt",
       {"module '1' (Singular.forward, line 8)", "linalg_svdvals"}}};
  for (const auto& [file, phrases] : causes) {
    const std::string message =
        Refusal(FixturePath("refused/" + file), {"--input", "2,5,4"});
    for (const std::string& phrase : phrases)
      EXPECT_THAT(message, HasSubstr(phrase));
  }
}

TEST_F(TorchTest, OtherArchivesAreRefusedByKind) {
  EXPECT_THAT(Refusal(Write("model.keras", Zip({{"model.weights.h5", "x"}}))),
              HasSubstr("Keras archive"));
  EXPECT_THAT(Refusal(Write("model.zip", Zip({{"model.onnx", "x"}}))),
              HasSubstr("unpack it first"));
}

TEST_F(TorchTest, AnUnrolledLoopWhoseStepsDifferKeepsItsLength) {
  for (const char* file :
       {"refused/unrolled.trace.pt", "refused/unrolled.export.pt2"}) {
    EXPECT_THAT(Refusal(FixturePath(file), {"--input", "2,T,4"}),
                HasSubstr("depend on T being 5"));
  }
}

TEST_F(TorchTest, AScriptedFileNeedsShapesAndATraceDoesNot) {
  EXPECT_THAT(Refusal(FixturePath("lstm/model.script.pt")),
              HasSubstr("--input x=DIMS"));
  EXPECT_THAT(Command({"inspect", FixturePath("lstm/model.trace.pt")}).out,
              HasSubstr("f32[2, 5, 3]"));
}

TEST_F(TorchTest, AMissingWeightIsAnError) {
  Members members = Unzip(Contents(FixturePath("gru/model.export.pt2")));
  members.at("data/weights/weight_0").pop_back();
  EXPECT_THAT(Refusal(Write("short.pt2", Zip(members))),
              HasSubstr("does not fit"));
  members.erase("data/weights/weight_0");
  EXPECT_THAT(Refusal(Write("none.pt2", Zip(members))),
              HasSubstr("weight_0' is missing"));
}

TEST_F(TorchTest, DamagedJsonIsRefused) {
  Members members = Unzip(Contents(FixturePath("gru/model.export.pt2")));
  members.at("models/model.json") = "{}";
  EXPECT_THAT(Refusal(Write("bare.pt2", Zip(members))),
              HasSubstr("graph_module"));
  members.at("models/model.json") = std::string(100'000, '[');
  EXPECT_THAT(Refusal(Write("deep.pt2", Zip(members))), HasSubstr("limit"));
}

TEST_F(TorchTest, APickleMayNameOnlyDataConstructors) {
  EXPECT_THAT(Refusal(Script({"return x"}, "\x80\2cbuiltins\nprint\n)R.")),
              HasSubstr("'builtins.print', which is not allowed"));
}

TEST_F(TorchTest, ARaiseThatDependsOnDataFailsOnlyWhenReached) {
  const std::string model = Script({"if bool(torch.lt(torch.sum(x), 0)):",
                                    "  ops.prim.RaiseException(\"too low\")",
                                    "else:", "  pass", "return torch.neg(x)"});
  EXPECT_THAT(Elements(Outputs(model, {Floats({1}, {2})}).at(0)),
              ElementsAre(-2));
  const Outcome outcome =
      Command({"run", model, Write("low.npy", Floats({1}, {-2}))});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("too low"), HasSubstr("Net.forward, line 4")));
}

TEST_F(TorchTest, ABranchOfTwoRanksIsAnErrorOnlyIfItsResultIsUsed) {
  Words lines = {"if bool(torch.sum(x)):", "  y = x",
                 "else:", "  y = torch.unsqueeze(x, 0)", "return y"};
  EXPECT_THAT(RefusalOf(lines), HasSubstr("another type or rank"));
  lines.back() = "return x";
  EXPECT_THAT(Elements(Outputs(Script(lines), {Floats({1}, {2})}).at(0)),
              ElementsAre(2));
}

TEST_F(TorchTest, AWriteReachesTheTensorBehindAView) {
  const auto result = [&](const Words& lines, float first) {
    return Elements(Outputs(Script(lines), {Floats({4}, {first, 2, 3, 4})},
                            {"--input", "N"})
                        .at(0));
  };
  const Words chosen = {
      "if bool(torch.sum(x)):",      "  v = torch.select(x, 0, 0)", "else:",
      "  v = torch.select(x, 0, 1)", "a = torch.zero_(v)",          "return x"};
  EXPECT_THAT(result(chosen, 1), ElementsAre(0, 2, 3, 4));
  EXPECT_THAT(result(chosen, -9), ElementsAre(-9, 0, 3, 4));
  EXPECT_THAT(result({"row = torch.unbind(x, 0)[0]", "a = torch.zero_(row)",
                      "return x"},
                     1),
              ElementsAre(0, 2, 3, 4));
  EXPECT_THAT(
      result({"a = torch.zero_(torch.select(torch.unfold(x, 0, 2, 2), 0, 0))",
              "return x"},
             1),
      ElementsAre(0, 0, 3, 4));
}

TEST_F(TorchTest, TooFewChunksAreAnError) {
  const Outcome outcome =
      Command({"run", Script({"return torch.chunk(x, 3)[-1]"}), "--input", "N",
               Write("x.npy", Floats({4}, {0, 1, 2, 3}))});
  EXPECT_THAT(outcome.err, HasSubstr("size 4 gives fewer than 3 chunks"));
}

TEST_F(TorchTest, AGuardedDivisionDoesNotFail) {
  const std::string model =
      Script({"n = torch.sub(torch.size(x, 0), 1)", "k = 0",
              "if torch.gt(n, 0):", "  k = torch.floordiv(12, n)",
              "return torch.add(x, k)"});
  EXPECT_THAT(
      Elements(Outputs(model, {Floats({1}, {5})}, {"--input", "N"}).at(0)),
      ElementsAre(5));
  EXPECT_THAT(
      Elements(
          Outputs(model, {Floats({3}, {0, 1, 2})}, {"--input", "N"}).at(0)),
      ElementsAre(6, 7, 8));
}

TEST_F(TorchTest, Float64KeepsWhatFloat32WouldLose) {
  const std::string model = Script({"y = torch.add(torch.to(x, 7), 1e10)",
                                    "return torch.to(torch.sub(y, 1e10), 6)"});
  EXPECT_THAT(
      Elements(Outputs(model, {Floats({1}, {0.25})}, {"--input", "N"}).at(0)),
      ElementsAre(0.25));
}

TEST_F(TorchTest, ErrorsInTheSourceNameTheLine) {
  EXPECT_THAT(
      RefusalOf({"y = x", "return torch.add(x, (y"}),
      AllOf(HasSubstr("Net.forward"), HasSubstr("line 4: expected ')'")));
  EXPECT_THAT(RefusalOf({"return torch.relu(x, mystery=1)"}),
              HasSubstr("argument mystery"));
  EXPECT_THAT(RefusalOf({"return self.weight"}),
              HasSubstr("attribute 'weight'"));
}

TEST_F(TorchTest, LimitsEndRunawayFiles) {
  EXPECT_THAT(RefusalOf({"return (self).forward(x, )"}), HasSubstr("limit"));
  EXPECT_THAT(RefusalOf({"return " + std::string(100'000, '(')}),
              HasSubstr("limit"));
  EXPECT_THAT(RefusalOf({"a = (x, x)", "for i in range(1000):", "  a = (a, a)",
                         "return a"}),
              HasSubstr("too large"));
  EXPECT_THAT(RefusalOf({"a = [x]", "b = torch.append(a, a)", "return a"}),
              HasSubstr("contains itself"));
  EXPECT_THAT(
      Refusal(Script({"return x"}, "\x80\2c__torch__\nNet\n)\x81q\1}Nh\1sb."),
              {"--input", "N"}),
      HasSubstr("contains itself"));
}

}  // namespace

}  // namespace rnnvm::testing
