/* Prints the class that the demo program gives a square wave. With a second
 * argument, it multiplies with OpenBLAS. */

#include <stdio.h>

#include "rnnvm/rnnvm.h"

int main(int argc, char** argv) {
  float samples[64];
  for (int t = 0; t < 64; ++t) samples[t] = t % 16 < 8 ? 0.8F : -0.8F;
  const rnnvm_input input = {samples, RNNVM_F32, 3, {1, 64, 1}};
  rnnvm_output output = {0};
  rnnvm_options options = RNNVM_OPTIONS_INIT;
  if (argc > 2) options.gemm = RNNVM_GEMM_BLAS;
  rnnvm_program* program = NULL;
  rnnvm_context* context = NULL;
  rnnvm_error error;
  if (rnnvm_program_load_file(argv[1], &program, &error) ||
      rnnvm_context_create(program, &options, &context, &error) ||
      rnnvm_run(context, &input, 1, &output, 1, &error)) {
    puts(error.message);
    return 1;
  }
  const float* probabilities = output.data;
  puts(probabilities[1] > 0.9F ? "square" : "other");
  rnnvm_context_free(context);
  rnnvm_program_free(program);
  return 0;
}
