rnnvm_sources(reference_sources reference)
add_library(rnnvm_kernels_reference OBJECT ${reference_sources})
rnnvm_may_include(rnnvm_kernels_reference kernels/reference schema)
rnnvm_compile_by_folder(rnnvm_kernels_reference)
rnnvm_gnu_options(rnnvm_kernels_reference "${RNNVM_COMPACT_CODE}")

# Only Highway's headers are used: platform/cpu.cc does the CPU check.
rnnvm_sources(cpu_sources cpu)
add_library(rnnvm_kernels_cpu OBJECT ${cpu_sources})
rnnvm_may_include(rnnvm_kernels_cpu kernels schema platform)
target_include_directories(rnnvm_kernels_cpu SYSTEM PRIVATE ${RNNVM_HEADERS})
rnnvm_gnu_options(rnnvm_kernels_cpu -fno-math-errno)

rnnvm_compile_by_folder(rnnvm_kernels_cpu)
# Highway includes each of these again for every instruction set.
rnnvm_sources(simd_sources cpu/simd)
set_source_files_properties(${simd_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# At -O3, each rare function of a Map would be copied for each kind of operand.
set_source_files_properties(cpu/simd/elementwise.cc PROPERTIES COMPILE_OPTIONS
  "$<$<CONFIG:Release>:-O2>")
if(RNNVM_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Inline checks and scopes for each unrolled vector quadruple their build time.
  set_source_files_properties(${simd_sources} PROPERTIES COMPILE_OPTIONS
    "-fno-sanitize-address-use-after-scope;--param=asan-instrumentation-with-call-threshold=0")
endif()

if(RNNVM_WITH_OPENBLAS)
  add_subdirectory(blas)
  set(blas_library $<TARGET_FILE_NAME:rnnvm_blas>)
endif()
target_compile_definitions(rnnvm_kernels_cpu PRIVATE RNNVM_BLAS_LIBRARY="${blas_library}")
