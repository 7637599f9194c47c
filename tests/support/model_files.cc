#include "tests/support/model_files.h"

#include <zip.h>

#include <cstdint>
#include <string>

#include "compiler/import/common/zip_archive.h"
#include "gtest/gtest.h"
#include "onnx/defs/parser.h"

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

std::string OnnxModel(const std::string& graph) {
  return Parse(graph).SerializeAsString();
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

Members Unzip(const std::string& bytes) {
  compiler::ZipArchive archive = compiler::ZipArchive::Open(bytes).value();
  archive.EnterRootFolder();
  Members members;
  for (const std::string& name : archive.names())
    members[name] = archive.Read(name).value();
  return members;
}

std::string WriteZip(const std::string& path, const Members& members) {
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, bytes] : members) {
    zip_source_t* source =
        zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    const int64_t index =
        zip_file_add(archive, ("model/" + name).c_str(), source, 0);
    EXPECT_EQ(zip_set_file_compression(archive, index, ZIP_CM_STORE, 0), 0);
  }
  EXPECT_EQ(zip_close(archive), 0);
  return path;
}

}  // namespace rnnvm::testing
