rnnvm_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/backends/cuda/")
add_library(rnnvm_vm OBJECT ${sources})
rnnvm_may_include(rnnvm_vm vm schema kernels)
rnnvm_compile_by_folder(rnnvm_vm)
target_compile_options(rnnvm_vm PRIVATE "${RNNVM_COMPACT_CODE}" -ffunction-sections)
target_include_directories(rnnvm_vm PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_definitions(rnnvm_vm PRIVATE RNNVM_VERSION="${PROJECT_VERSION}")
target_link_libraries(rnnvm_vm PUBLIC rnnvm_schema)
# GCC 12 warns wrongly about "text" + std::string.
target_compile_options(rnnvm_vm PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

set(parts rnnvm_vm rnnvm_schema rnnvm_kernels_reference rnnvm_kernels_cpu)
list(TRANSFORM parts REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)

find_package(Threads REQUIRED)
add_library(rnnvm_runtime STATIC ${objects})
add_library(rnnvm_shared SHARED ${objects})
foreach(library rnnvm_runtime rnnvm_shared)
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME rnnvm)
  if(RNNVM_WITH_OPENBLAS)
    add_dependencies(${library} rnnvm_blas)
  endif()
endforeach()

# A C program links the static library with the C compiler.
target_link_libraries(rnnvm_runtime INTERFACE "$<$<LINK_LANGUAGE:C>:stdc++;m>")
set_target_properties(rnnvm_runtime PROPERTIES EXPORT_NAME static)
add_library(rnnvm::static ALIAS rnnvm_runtime)
if(RNNVM_WITH_OPENBLAS AND NOT SKBUILD)
  # Lets a statically linked program find the libraries that load on demand.
  target_link_options(rnnvm_runtime INTERFACE
    $<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}>
    $<$<NOT:$<BOOL:${PROJECT_IS_TOP_LEVEL}>>:$<BUILD_INTERFACE:LINKER:-rpath,${CMAKE_LIBRARY_OUTPUT_DIRECTORY}>>)
endif()

set_target_properties(rnnvm_shared PROPERTIES EXPORT_NAME rnnvm
  VERSION ${PROJECT_VERSION} SOVERSION 1)
# It drops what only the command calls.
target_link_options(rnnvm_shared PRIVATE LINKER:--gc-sections
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(rnnvm::rnnvm ALIAS rnnvm_shared)

add_subdirectory(backends/cuda)
