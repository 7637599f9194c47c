// What this build is for. Each macro is 0 or 1. docs/platforms.md has the
// settings that a build may define.

#ifndef RNNVM_PLATFORM_TARGET_H_
#define RNNVM_PLATFORM_TARGET_H_

// RNNVM_NO_EXTENSIONS lets GCC and Clang test the code that MSVC gets.
#if defined(__GNUC__) && !defined(RNNVM_NO_EXTENSIONS)
#define RNNVM_GNU 1
#else
#define RNNVM_GNU 0
#endif

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define RNNVM_X86_64 1
#else
#define RNNVM_X86_64 0
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
#define RNNVM_ARM64 1
#else
#define RNNVM_ARM64 0
#endif

#if defined(_WIN32)
#define RNNVM_WINDOWS 1
#else
#define RNNVM_WINDOWS 0
#endif

#if (defined(__unix__) || defined(__APPLE__)) && !defined(__wasm__)
#define RNNVM_POSIX 1
#else
#define RNNVM_POSIX 0
#endif

#if (RNNVM_POSIX || RNNVM_WINDOWS) && !defined(RNNVM_NO_THREADS)
#define RNNVM_THREADS 1
#else
#define RNNVM_THREADS 0
#endif

#if (RNNVM_POSIX || RNNVM_WINDOWS) && !defined(RNNVM_NO_PLUGINS)
#define RNNVM_PLUGINS 1
#else
#define RNNVM_PLUGINS 0
#endif

// Whether there are kernels for several of x86's instruction sets.
#if RNNVM_X86_64 && !defined(RNNVM_ONE_ISA)
#define RNNVM_X86_DISPATCH 1
#else
#define RNNVM_X86_DISPATCH 0
#endif

// With -Os, the largest kernels come in fewer forms.
#if defined(__OPTIMIZE_SIZE__)
#define RNNVM_SMALL 1
#else
#define RNNVM_SMALL 0
#endif

#endif  // RNNVM_PLATFORM_TARGET_H_
