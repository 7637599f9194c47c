// The refusal of a SavedModel, which may arrive as a folder, a file or a ZIP.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_SAVED_MODEL_H_
#define RNNVM_COMPILER_IMPORT_COMMON_SAVED_MODEL_H_

namespace rnnvm::compiler {

inline constexpr const char* kSavedModelRefusal =
    "this is a TensorFlow SavedModel, which holds a TensorFlow graph and is "
    "not read. Save the Keras model with model.save('model.keras'). If Keras 2 "
    "wrote the folder, tf_keras.models.load_model(FOLDER) gives the model "
    "back.";

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_SAVED_MODEL_H_
