// Makes the bytes of model files, sound and damaged.

#ifndef RNNVM_TESTS_SUPPORT_MODEL_FILES_H_
#define RNNVM_TESTS_SUPPORT_MODEL_FILES_H_

#include <map>
#include <string>

namespace rnnvm::testing {

// An opset 17 model of one graph in ONNX's text syntax.
std::string OnnxModel(const std::string& graph);
// An opset 17 model that returns its float[2] weight, kept in the file
// `location`.
std::string OnnxModelWithExternalWeight(const std::string& location);

using Members = std::map<std::string, std::string>;

// Without their root folder.
Members Unzip(const std::string& bytes);
// Writes the members under a root folder, and returns the path.
std::string WriteZip(const std::string& path, const Members& members);

}  // namespace rnnvm::testing

#endif  // RNNVM_TESTS_SUPPORT_MODEL_FILES_H_
