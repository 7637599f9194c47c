// Remedies that several importers give.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_ADVICE_H_
#define RNNVM_COMPILER_IMPORT_COMMON_ADVICE_H_

namespace rnnvm::compiler {

inline constexpr char kRandomRemedy[] =
    "Pass the noise in as an input of the model, or leave out the outputs that "
    "need it with --keep-output.";

// For a file that does not record whether the model was in eval mode.
inline constexpr char kTrainingRemedy[] =
    "Call model.eval() before exporting or tracing. If it is on even after "
    "eval(), the code passes training=True: pass training=self.training "
    "instead.";

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_ADVICE_H_
