# OpenBLAS, linked privately into a library that is loaded when first needed.
#
# Its shared build starts threads before main(), and its serial build is not
# safe to call from several threads. So this takes the static threaded build,
# and blas.cc tells it to start no workers.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(OPENBLAS REQUIRED openblas)
find_library(RNNVM_OPENBLAS_ARCHIVE libopenblas.a HINTS ${OPENBLAS_LIBRARY_DIRS} REQUIRED)

add_library(rnnvm_blas MODULE blas.cc buffers.cc ${PROJECT_SOURCE_DIR}/platform/cpu.cc)
rnnvm_may_include(rnnvm_blas kernels/blas platform)
target_include_directories(rnnvm_blas SYSTEM PRIVATE ${OPENBLAS_INCLUDE_DIRS})
target_link_libraries(rnnvm_blas PRIVATE ${RNNVM_OPENBLAS_ARCHIVE} Threads::Threads)
target_link_options(rnnvm_blas PRIVATE LINKER:--exclude-libs,ALL LINKER:--wrap=getenv
  LINKER:--wrap=pthread_atfork LINKER:--wrap=blas_memory_alloc LINKER:--wrap=blas_memory_free
  ${RNNVM_BLAS_LINK_OPTIONS})
