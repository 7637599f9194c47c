// Makes the bytes of model files, sound and damaged.

#ifndef RNNVM_TESTS_SUPPORT_MODEL_FILES_H_
#define RNNVM_TESTS_SUPPORT_MODEL_FILES_H_

#include <map>
#include <string>
#include <vector>

namespace rnnvm::testing {

// A model of one graph in ONNX's text syntax.
std::string OnnxModel(const std::string& graph, int opset = 17);
// An opset 17 model that returns its float[2] weight, kept in the file
// `location`.
std::string OnnxModelWithExternalWeight(const std::string& location);

// An instance of __torch__.Net without attributes.
inline constexpr char kEmptyModule[] = "\x80\2c__torch__\nNet\n)\x81}b.";

// A TorchScript file whose forward(x) has these lines, from line 3 on.
std::string ScriptModel(const std::vector<std::string>& lines,
                        const std::string& pickle = kEmptyModule);

using Members = std::map<std::string, std::string>;

// Without their root folder. None if the archive is damaged.
Members Unzip(const std::string& bytes);
// With the members under a root folder.
std::string Zip(const Members& members);

}  // namespace rnnvm::testing

#endif  // RNNVM_TESTS_SUPPORT_MODEL_FILES_H_
