#include "tests/support/model_files.h"

#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "compiler/import/common/zip_archive.h"
#include "gtest/gtest.h"
#include "onnx/defs/parser.h"
#include "tools/cli/zip_writer.h"

namespace rnnvm::testing {
namespace {

onnx::ModelProto Parse(const std::string& graph) {
  const std::string text =
      "<ir_version: 8, opset_import: [\"\" : 17]>\n" + graph;
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, text.c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  return model;
}

}  // namespace

std::string OnnxModel(const std::string& graph, int opset) {
  onnx::ModelProto model = Parse(graph);
  model.mutable_opset_import(0)->set_version(opset);
  return model.SerializeAsString();
}

std::string OnnxModelWithExternalWeight(const std::string& location) {
  onnx::ModelProto model = Parse("g () => (float[2] y) { y = Identity(w) }");
  onnx::TensorProto& weight = *model.mutable_graph()->add_initializer();
  weight.set_name("w");
  weight.set_data_type(onnx::TensorProto::FLOAT);
  weight.add_dims(2);
  weight.set_data_location(onnx::TensorProto::EXTERNAL);
  auto& entry = *weight.add_external_data();
  entry.set_key("location");
  entry.set_value(location);
  return model.SerializeAsString();
}

std::string ScriptModel(const std::vector<std::string>& lines,
                        const std::string& pickle) {
  const std::string code =
      "class Net(Module):\n  def forward(self: __torch__.Net, x: Tensor) -> "
      "Tensor:\n    " +
      absl::StrJoin(lines, "\n    ") + "\n";
  return Zip({{"code/__torch__.py", code},
              {"data.pkl", pickle},
              {"constants.pkl", "\x80\2)."}});
}

Members Unzip(const std::string& bytes) {
  auto archive = compiler::ZipArchive::Open(bytes);
  Members members;
  if (!archive.ok()) return members;
  archive->EnterRootFolder();
  for (const std::string& name : archive->names())
    members[name] = archive->Read(name).value_or("");
  return members;
}

std::string Zip(const Members& members) {
  std::vector<cli::ZipMember> rooted;
  for (const auto& [name, bytes] : members)
    rooted.emplace_back("model/" + name, bytes);
  return cli::EncodeZip(rooted).value_or("");
}

}  // namespace rnnvm::testing
