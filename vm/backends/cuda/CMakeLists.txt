# The CUDA back end: a plug-in that the runtime loads for --device cuda.

# The runtime and the plug-in exchange C++ objects. Each is compiled with the
# release and a hash of the headers that define those, and the two must match.
function(rnnvm_identify_plugin_interface target)
  set(headers kernels/cpu/interrupt.h schema/call.h schema/functions.h schema/map_code.h
    schema/opcodes.h schema/operands.h schema/types.h vm/backends/accelerator.h
    vm/backends/backend.h vm/backends/cuda/entry.h vm/error.h vm/include/rnnvm/rnnvm.h vm/memory.h)
  list(TRANSFORM headers PREPEND ${PROJECT_SOURCE_DIR}/)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  set(hash "")
  foreach(header IN LISTS headers)
    file(SHA256 ${header} part)
    string(SHA256 hash "${hash}${part}")
  endforeach()
  string(SUBSTRING ${hash} 0 12 hash)
  target_compile_definitions(${target} PRIVATE RNNVM_PLUGIN_INTERFACE="${PROJECT_VERSION}+${hash}")
endfunction()
rnnvm_identify_plugin_interface(rnnvm_vm)

# The tests build the same sources for the host, under another name.
function(rnnvm_add_cuda_backend target)
  set(root ${PROJECT_SOURCE_DIR})
  file(GLOB sources CONFIGURE_DEPENDS
    ${root}/kernels/cuda/*.cc ${root}/kernels/cuda/*.cu ${root}/vm/backends/cuda/*.cc)
  add_library(${target} MODULE ${sources}
    ${root}/vm/error.cc ${root}/vm/memory.cc
    $<TARGET_OBJECTS:rnnvm_schema>)
  rnnvm_may_include(${target} vm schema kernels platform)
  target_include_directories(${target} PRIVATE ${root}/vm/include)
  rnnvm_identify_plugin_interface(${target})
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
  set(CMAKE_CUDA_ARCHITECTURES "75;80-real;90")
  # A Jetson Orin runs no code that was compiled for another GPU.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 87-real)
  endif()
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
  $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20 --expt-relaxed-constexpr --ftz=true -Xptxas=--warn-on-spills>)
target_link_libraries(rnnvm_cuda PRIVATE CUDA::cudart_static CUDA::cublas)
set_target_properties(rnnvm_cuda PROPERTIES CUDA_STANDARD_REQUIRED OFF)
