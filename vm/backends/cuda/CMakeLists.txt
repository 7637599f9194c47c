# The CUDA back end: a library that the runtime loads for --device cuda.

# The tests build the same sources for the host, under another name.
function(rnnvm_add_cuda_backend target)
  set(root ${PROJECT_SOURCE_DIR})
  file(GLOB sources CONFIGURE_DEPENDS
    ${root}/kernels/cuda/*.cc ${root}/kernels/cuda/*.cu ${root}/vm/backends/cuda/*.cc)
  add_library(${target} MODULE ${sources}
    ${root}/kernels/reference/overlap.cc ${root}/vm/error.cc ${root}/vm/memory.cc
    $<TARGET_OBJECTS:rnnvm_schema>)
  rnnvm_may_include(${target} vm schema kernels)
  target_include_directories(${target} PRIVATE ${root}/vm/include)
  target_compile_definitions(${target} PRIVATE RNNVM_VERSION="${PROJECT_VERSION}")
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
endfunction()

# nvcc's code cannot be sanitized. The tests' host build of it is.
if(NOT RNNVM_WITH_CUDA OR RNNVM_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
find_package(CUDAToolkit 12 QUIET)
if(NOT TARGET CUDA::cublas OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "No CUDA toolkit of release 12 or later, so no CUDA back end")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES "80-real;90")
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)

rnnvm_add_cuda_backend(rnnvm_cuda)
# CMake 3.25.1 does not know how to ask nvcc for C++20.
target_compile_options(rnnvm_cuda PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20 --expt-relaxed-constexpr --ftz=true>)
target_link_libraries(rnnvm_cuda PRIVATE CUDA::cudart_static CUDA::cublas)
set_target_properties(rnnvm_cuda PROPERTIES CUDA_STANDARD_REQUIRED OFF)
