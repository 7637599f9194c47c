/* The rnnvm runtime: loads .rvm programs and runs them.
 *
 * A program is immutable, and any number of threads may share it. A context
 * holds the state and working memory of one stream of calls, and serves one
 * thread at a time.
 *
 * A function that can fail returns a status, and on failure fills `error`
 * unless that is NULL. Each MAX_ENUM only makes its enum 32 bits wide. */

#ifndef RNNVM_RNNVM_H_
#define RNNVM_RNNVM_H_

/* NOLINTBEGIN: this header is C. */

#include <stddef.h>
#include <stdint.h>

/* The DLL exports by a list. A build of the runtime may define this instead. */
#ifndef RNNVM_API
#if defined(__GNUC__) && !defined(_WIN32)
#define RNNVM_API __attribute__((visibility("default")))
#else
#define RNNVM_API
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The release of this header. rnnvm_version() gives the library's. */
#define RNNVM_VERSION_MAJOR 1
#define RNNVM_VERSION_MINOR 1
#define RNNVM_VERSION_PATCH 0

#define RNNVM_MAX_RANK 8

typedef enum rnnvm_status {
  RNNVM_OK = 0,
  RNNVM_INVALID_ARGUMENT = 1, /* A null handle, a bad option. */
  RNNVM_IO_ERROR = 2,
  RNNVM_INVALID_PROGRAM = 3, /* Damaged, or from a newer release. */
  RNNVM_INVALID_INPUT = 4, /* A type, shape or value that the model refuses. */
  RNNVM_OUTPUT_TOO_SMALL = 5,
  RNNVM_OUT_OF_MEMORY = 6,
  RNNVM_UNAVAILABLE = 7,    /* A device or a library is missing. */
  RNNVM_LIMIT_EXCEEDED = 8, /* The call needs more than was allowed. */
  RNNVM_STATUS_MAX_ENUM = 0x7fffffff
} rnnvm_status;

typedef struct rnnvm_error {
  rnnvm_status status;
  char message[1020]; /* The cause and the remedy. */
} rnnvm_error;

typedef enum rnnvm_dtype {
  RNNVM_F32 = 0,
  RNNVM_F16 = 1,
  RNNVM_F64 = 2,
  RNNVM_I64 = 3,
  RNNVM_I32 = 4,
  RNNVM_U8 = 5,
  RNNVM_BOOL = 6, /* One byte. */
  RNNVM_I8 = 7,
  RNNVM_I16 = 8,
  RNNVM_DTYPE_MAX_ENUM = 0x7fffffff
} rnnvm_dtype;

/* The release, such as "1.2.3". */
RNNVM_API const char* rnnvm_version(void);

/* The vectors that the CPU kernels use on this machine: "avx512", "avx2",
 * "sse", "neon", "simd128" (WebAssembly) or "scalar". */
RNNVM_API const char* rnnvm_instruction_set(void);

/* The bytes of one element, and a name such as "f32"; 0 and "?" if unknown. */
RNNVM_API size_t rnnvm_dtype_size(rnnvm_dtype dtype);
RNNVM_API const char* rnnvm_dtype_name(rnnvm_dtype dtype);

/* ---- Programs ---- */

typedef struct rnnvm_program rnnvm_program;

/* Both verify the program. The bytes are copied, and need no alignment. On
 * Windows, `path` is in UTF-8. */
RNNVM_API rnnvm_status rnnvm_program_load_file(const char* path,
                                               rnnvm_program** program,
                                               rnnvm_error* error);
RNNVM_API rnnvm_status rnnvm_program_load_memory(const void* bytes, size_t size,
                                                 rnnvm_program** program,
                                                 rnnvm_error* error);

/* The same without a copy, for a mapped file or a constant array. The bytes are
 * never written, and must stay as they are until the program and all of its
 * contexts are freed. They start at a multiple of 8; one of 64 is fastest. */
RNNVM_API rnnvm_status rnnvm_program_load_borrowed(const void* bytes,
                                                   size_t size,
                                                   rnnvm_program** program,
                                                   rnnvm_error* error);

/* The program's contexts stay usable. NULL is ignored. */
RNNVM_API void rnnvm_program_free(rnnvm_program* program);

/* The program's file: its own copy, or the borrowed bytes. */
RNNVM_API const void* rnnvm_program_bytes(const rnnvm_program* program,
                                          size_t* size);

/* Text that the program carries: the keys in turn, and the value of one. Each
 * gives NULL if there is none. The result lives as long as the program. */
RNNVM_API const char* rnnvm_program_metadata_key(const rnnvm_program* program,
                                                 size_t index);
RNNVM_API const char* rnnvm_program_metadata(const rnnvm_program* program,
                                             const char* key);

/* For a program compiled with --stream: the length of each piece is a multiple
 * of the hop, and the outputs are `delay` of their own positions late. Both are
 * 0 for any other program, and for one that release 1.0 compiled. */
RNNVM_API int64_t rnnvm_program_hop(const rnnvm_program* program);
RNNVM_API int64_t rnnvm_program_delay(const rnnvm_program* program);

/* An input, output or state in a program's signature. */
typedef struct rnnvm_tensor_info {
  const char* name;
  rnnvm_dtype dtype;
  int32_t rank;
  int64_t shape[RNNVM_MAX_RANK]; /* -1 for a dynamic size. */
  /* Such as "B", "2*T" or "40"; "?" for a size that depends on data. */
  const char* size_names[RNNVM_MAX_RANK];
} rnnvm_tensor_info;

RNNVM_API size_t rnnvm_program_input_count(const rnnvm_program* program);
RNNVM_API size_t rnnvm_program_output_count(const rnnvm_program* program);
RNNVM_API size_t rnnvm_program_state_count(const rnnvm_program* program);

/* NULL past the count. The result lives as long as the program. */
RNNVM_API const rnnvm_tensor_info* rnnvm_program_input(
    const rnnvm_program* program, size_t index);
RNNVM_API const rnnvm_tensor_info* rnnvm_program_output(
    const rnnvm_program* program, size_t index);
RNNVM_API const rnnvm_tensor_info* rnnvm_program_state(
    const rnnvm_program* program, size_t index);

/* ---- Contexts ---- */

typedef struct rnnvm_context rnnvm_context;

typedef enum rnnvm_device {
  RNNVM_DEVICE_CPU = 0,
  RNNVM_DEVICE_REFERENCE = 1, /* Slow scalar code, for checking the others. */
  RNNVM_DEVICE_CUDA = 2,
  RNNVM_DEVICE_MAX_ENUM = 0x7fffffff
} rnnvm_device;

/* Which kernels multiply matrices on the CPU. */
typedef enum rnnvm_gemm {
  RNNVM_GEMM_AUTO = 0,
  RNNVM_GEMM_PACKED = 1,
  RNNVM_GEMM_BLAS = 2,
  RNNVM_GEMM_MAX_ENUM = 0x7fffffff
} rnnvm_gemm;

/* Start from RNNVM_OPTIONS_INIT: later releases append fields. A newer library
 * gives those their defaults, and an older one takes them if they are zero. */
typedef struct rnnvm_options {
  size_t struct_size;
  rnnvm_device device;
  rnnvm_gemm gemm;
  int32_t threads;
  /* The most bytes of state and working memory; 0 for no limit. Packed
   * weights, which contexts share, may take as much again plus 64 times the
   * size of the program. */
  uint64_t memory_limit;
  /* The most work of one run, so that every run ends; 0 for no limit. An
   * instruction in a loop counts about one, and a kernel about one more for
   * each thousand operations. Counts differ between devices and releases. */
  uint64_t instruction_budget;
  /* For RNNVM_DEVICE_CUDA: RNNVM_GPU(n) for the device that CUDA numbers n, or
   * 0 for the calling thread's current one. */
  uint64_t gpu;
} rnnvm_options;

#define RNNVM_GPU(n) (UINT64_C(1) + (n))

#define RNNVM_OPTIONS_INIT \
  { sizeof(rnnvm_options), RNNVM_DEVICE_CPU, RNNVM_GEMM_AUTO, 1, 0, 0, 0 }

/* NULL `options` means the defaults. */
RNNVM_API rnnvm_status rnnvm_context_create(const rnnvm_program* program,
                                            const rnnvm_options* options,
                                            rnnvm_context** context,
                                            rnnvm_error* error);

/* A new context with the same options and a copy of the state. It has no
 * reserve. */
RNNVM_API rnnvm_status rnnvm_context_clone(const rnnvm_context* context,
                                           rnnvm_context** clone,
                                           rnnvm_error* error);

/* NULL is ignored. */
RNNVM_API void rnnvm_context_free(rnnvm_context* context);

/* A dense, row-major array, aligned to its element. It is never written. */
typedef struct rnnvm_input {
  const void* data;
  rnnvm_dtype dtype;
  int32_t rank;
  int64_t shape[RNNVM_MAX_RANK];
} rnnvm_input;

/* Where an output goes. The caller sets the first two fields: a buffer, or NULL
 * to use the context's own memory. That stays valid until the next call on the
 * context, which may take it as an input. A buffer may be an input's memory
 * too. Outputs that share one overwrite each other, and affect no other. */
typedef struct rnnvm_output {
  void* buffer;
  size_t capacity; /* In bytes. */

  const void* data; /* The result, dense and row-major; NULL on failure. */
  rnnvm_dtype dtype;
  int32_t rank;
  int64_t shape[RNNVM_MAX_RANK]; /* Set on RNNVM_OUTPUT_TOO_SMALL too. */
} rnnvm_output;

/* Runs the program once, with inputs and outputs in signature order. A failed
 * run leaves the state as it was. */
RNNVM_API rnnvm_status rnnvm_run(rnnvm_context* context,
                                 const rnnvm_input* inputs, size_t input_count,
                                 rnnvm_output* outputs, size_t output_count,
                                 rnnvm_error* error);

/* The same on a context of RNNVM_DEVICE_CUDA, with every `data` and `buffer` in
 * the memory of its GPU.
 *
 * The run comes after the work that is in `stream`, a cudaStream_t or NULL for
 * the default one, and before the work that is added later. It may not have
 * finished on return, but the shapes of the outputs are known. A stream that is
 * capturing a graph is refused. */
RNNVM_API rnnvm_status rnnvm_run_on_device(rnnvm_context* context,
                                           const rnnvm_input* inputs,
                                           size_t input_count,
                                           rnnvm_output* outputs,
                                           size_t output_count, void* stream,
                                           rnnvm_error* error);

/* Takes the memory that runs up to these input shapes need; `data` is not
 * read. Each tensor whose size depends on data, such as a decoder's output,
 * gets room for `dynamic_elements`.
 *
 * After this, runs and state functions on a CPU context of one thread allocate
 * nothing, take no lock and make no system call, also when they fail, unless it
 * has RNNVM_GEMM_BLAS. A run
 * that needs more fails with RNNVM_LIMIT_EXCEEDED. Reserve again to allow it.
 * If that fails, the context may be left without a reserve. The state is kept,
 * with its own batch size. */
RNNVM_API rnnvm_status rnnvm_context_reserve(rnnvm_context* context,
                                             const rnnvm_input* largest,
                                             size_t input_count,
                                             size_t dynamic_elements,
                                             rnnvm_error* error);

/* The bytes of state and working memory that the context holds. */
RNNVM_API size_t rnnvm_context_memory(const rnnvm_context* context);

/* ---- State ---- */

/* Returns the state to its initial value. Its sizes may then change. */
RNNVM_API void rnnvm_state_reset(rnnvm_context* context);

/* Writes the state to `buffer`, and sets `*size` to the bytes that it takes.
 * With a NULL buffer it only sets the size. */
RNNVM_API rnnvm_status rnnvm_state_save(const rnnvm_context* context,
                                        void* buffer, size_t capacity,
                                        size_t* size, rnnvm_error* error);

/* Refuses, with nothing changed, a damaged state or another program's. */
RNNVM_API rnnvm_status rnnvm_state_restore(rnnvm_context* context,
                                           const void* bytes, size_t size,
                                           rnnvm_error* error);

/* The same for one row of the batch, so that independent streams can share a
 * batched call. The program needs a dynamic batch size, which the context takes
 * from its last run or reserve. A saved row fits any row of any batch. */
RNNVM_API rnnvm_status rnnvm_state_reset_row(rnnvm_context* context,
                                             int64_t row, rnnvm_error* error);
RNNVM_API rnnvm_status rnnvm_state_save_row(const rnnvm_context* context,
                                            int64_t row, void* buffer,
                                            size_t capacity, size_t* size,
                                            rnnvm_error* error);
RNNVM_API rnnvm_status rnnvm_state_restore_row(rnnvm_context* context,
                                               int64_t row, const void* bytes,
                                               size_t size, rnnvm_error* error);

/* Makes a batch of `count` rows, in which row k is the old row rows[k], or a
 * fresh one for -1. So it forks, reorders, grows and shrinks. A failure changes
 * nothing. */
RNNVM_API rnnvm_status rnnvm_state_select_rows(rnnvm_context* context,
                                               const int64_t* rows,
                                               size_t count,
                                               rnnvm_error* error);

/* Copies the state tensor that rnnvm_program_state() calls `name` to the buffer
 * of `value`, which is host memory on any device. With a NULL buffer it only
 * sets the type and shape. */
RNNVM_API rnnvm_status rnnvm_state_get(const rnnvm_context* context,
                                       const char* name, rnnvm_output* value,
                                       rnnvm_error* error);

/* Replaces that tensor with one of the same type and shape. On a fresh or reset
 * context it sets the batch size, and the other tensors keep their initial
 * values. A failure changes nothing. */
RNNVM_API rnnvm_status rnnvm_state_set(rnnvm_context* context, const char* name,
                                       const rnnvm_input* value,
                                       rnnvm_error* error);

#ifdef __cplusplus
}
#endif

/* NOLINTEND */

#endif /* RNNVM_RNNVM_H_ */
