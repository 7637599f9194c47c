# The CUDA back end, compiled for the host against a stand-in for the CUDA runtime
# and cuBLAS. Neither library is installed, or lies where the runtime looks.

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

rnnvm_sources(device_sources stand_in)
add_library(rnnvm_simulated_device SHARED ${device_sources})
target_include_directories(rnnvm_simulated_device PUBLIC stand_in/include PRIVATE ${PROJECT_SOURCE_DIR})

rnnvm_add_cuda_backend(rnnvm_cuda_stand_in)
file(GLOB kernel_sources ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
target_link_libraries(rnnvm_cuda_stand_in PRIVATE rnnvm_simulated_device)
target_compile_options(rnnvm_cuda_stand_in PRIVATE $<$<CONFIG:Release>:-O2>)
set(stand_in "RNNVM_CUDA_LIBRARY=${CMAKE_CURRENT_BINARY_DIR}/librnnvm_cuda_stand_in.so")

file(GLOB test_sources CONFIGURE_DEPENDS *.cc)
add_executable(cuda_test ${test_sources})
target_link_libraries(cuda_test PRIVATE
  rnnvm_test_support rnnvm_compiler rnnvm_simulated_device GTest::gtest_main)
rnnvm_test_settings(cuda_test)
target_compile_definitions(cuda_test PRIVATE RNNVM_STAND_IN="$<TARGET_FILE:rnnvm_cuda_stand_in>")
add_dependencies(cuda_test rnnvm_cuda_stand_in)
gtest_discover_tests(cuda_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# The tests of the CPU kernels, random layers and ragged batches, on this back end.
add_test(NAME CudaKernels COMMAND kernels_test --gtest_filter=Cpu/*)
add_test(NAME CudaPersistentKernel COMMAND kernels_test --gtest_filter=Cpu/Recurrence*)
add_test(NAME CudaRandomLayers COMMAND compiler_test --gtest_filter=*RandomLayers.EveryWay*)
add_test(NAME CudaRaggedSchedules COMMAND compiler_test --gtest_filter=Ragged.RandomSchedules*)
set_tests_properties(CudaKernels CudaRandomLayers CudaRaggedSchedules PROPERTIES
  ENVIRONMENT "${stand_in};RNNVM_TEST_CUDA=1")
set_tests_properties(CudaPersistentKernel PROPERTIES
  ENVIRONMENT "${stand_in};RNNVM_TEST_CUDA=1;RNNVM_CUDA_PERSISTENT=1")

# Each compiled kernel names its architecture. A T4 is the oldest GPU that nvcc 13 serves.
if(TARGET rnnvm_cuda AND NOT DEFINED CACHE{CMAKE_CUDA_ARCHITECTURES})
  add_test(NAME CudaLibraryHasCodeForT4 COMMAND grep -qa sm_75 $<TARGET_FILE:rnnvm_cuda>)
endif()
