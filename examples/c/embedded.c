/* Classifies a square wave with a model that is compiled into this program. */

#include <stdio.h>

#include "rnnvm/rnnvm.h"
#include "waveform_rvm.h" /* From rnnvm_add_model in CMakeLists.txt. */

enum { kLength = 64, kPeriod = 16, kClasses = 3 };

int main(void) {
  static const char* const kNames[kClasses] = {"sine", "square", "sawtooth"};
  float samples[kLength];
  float probabilities[kClasses];
  for (int t = 0; t < kLength; ++t) {
    samples[t] = t % kPeriod < kPeriod / 2 ? 0.8F : -0.8F;
  }
  const rnnvm_input input = {samples, RNNVM_F32, 3, {1, kLength, 1}};
  rnnvm_output output = {.buffer = probabilities,
                         .capacity = sizeof probabilities};

  rnnvm_program* program = NULL;
  rnnvm_context* context = NULL;
  rnnvm_error error;
  const int failed = rnnvm_program_load_borrowed(
                         waveform_rvm, waveform_rvm_size, &program, &error) ||
                     rnnvm_context_create(program, NULL, &context, &error) ||
                     /* From here on, nothing allocates. */
                     rnnvm_context_reserve(context, &input, 1, 0, &error) ||
                     rnnvm_run(context, &input, 1, &output, 1, &error);
  rnnvm_context_free(context);
  rnnvm_program_free(program);
  if (failed) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  for (int k = 0; k < kClasses; ++k)
    printf("%s %.3f\n", kNames[k], probabilities[k]);
  return 0;
}
