rnnvm_sources(sources .)
add_library(rnnvm_vm OBJECT ${sources})
rnnvm_may_include(rnnvm_vm vm schema kernels)
target_include_directories(rnnvm_vm PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_definitions(rnnvm_vm PRIVATE RNNVM_VERSION="${PROJECT_VERSION}")
target_link_libraries(rnnvm_vm PUBLIC rnnvm_schema)
# GCC 12 warns wrongly about "text" + std::string.
target_compile_options(rnnvm_vm PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

set(parts rnnvm_vm rnnvm_schema rnnvm_kernels_reference rnnvm_kernels_cpu)
list(TRANSFORM parts REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)

add_library(rnnvm_runtime STATIC ${objects})
target_include_directories(rnnvm_runtime PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
find_package(Threads REQUIRED)
target_link_libraries(rnnvm_runtime PUBLIC ${CMAKE_DL_LIBS} Threads::Threads)
if(RNNVM_WITH_OPENBLAS)
  add_dependencies(rnnvm_runtime rnnvm_blas)
endif()
