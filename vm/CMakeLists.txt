rnnvm_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/backends/cuda/")
add_library(rnnvm_vm OBJECT ${sources})
rnnvm_may_include(rnnvm_vm vm schema kernels platform)
rnnvm_compile_by_folder(rnnvm_vm)
rnnvm_gnu_options(rnnvm_vm "${RNNVM_COMPACT_CODE}" -ffunction-sections)
target_include_directories(rnnvm_vm PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_definitions(rnnvm_vm PRIVATE RNNVM_VERSION="${PROJECT_VERSION}")
target_link_libraries(rnnvm_vm PUBLIC rnnvm_schema)
# GCC 12 warns wrongly about "text" + std::string.
target_compile_options(rnnvm_vm PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

set(parts rnnvm_vm rnnvm_schema rnnvm_kernels_reference rnnvm_kernels_cpu rnnvm_platform)
list(TRANSFORM parts REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)

function(add_runtime_library library kind name)
  add_library(${library} ${kind} ${objects})
  add_library(rnnvm::${name} ALIAS ${library})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME rnnvm EXPORT_NAME ${name})
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(${library} INTERFACE cxx_std_20)  # For rnnvm.hpp.
  if(RNNVM_WITH_PLUGINS)
    target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
  endif()
  if(RNNVM_WITH_THREADS)
    find_package(Threads REQUIRED)
    target_link_libraries(${library} PRIVATE Threads::Threads)
  endif()
  if(RNNVM_WITH_OPENBLAS)
    add_dependencies(${library} rnnvm_blas)
  endif()
endfunction()

add_runtime_library(rnnvm_runtime STATIC static)
# A C program links the static library with the C compiler.
set(cxx_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_libraries INCLUDE REGEX "^((std)?c\\+\\+|m)$")
target_link_libraries(rnnvm_runtime INTERFACE "$<$<LINK_LANGUAGE:C>:${cxx_libraries}>")
if(MSVC)  # There rnnvm.lib belongs to the DLL.
  set_target_properties(rnnvm_runtime PROPERTIES OUTPUT_NAME rnnvm_static)
endif()
if(RNNVM_WITH_OPENBLAS AND NOT SKBUILD)
  # Lets a statically linked program find the libraries that load on demand.
  target_link_options(rnnvm_runtime INTERFACE
    $<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}>
    $<$<NOT:$<BOOL:${PROJECT_IS_TOP_LEVEL}>>:$<BUILD_INTERFACE:LINKER:-rpath,${CMAKE_LIBRARY_OUTPUT_DIRECTORY}>>)
endif()

get_property(has_shared_libraries GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS)
if(has_shared_libraries)
  add_runtime_library(rnnvm_shared SHARED rnnvm)
  set_target_properties(rnnvm_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
  # It exports the API alone, and drops what only the command calls.
  if(WIN32)
    # A list, because both libraries are made of the same objects.
    list(JOIN RNNVM_API_FUNCTIONS "\n" names)
    file(CONFIGURE OUTPUT rnnvm.def CONTENT "EXPORTS\n${names}\n")
    target_sources(rnnvm_shared PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/rnnvm.def)
    set_target_properties(rnnvm_shared PROPERTIES PREFIX "")
  elseif(APPLE)
    target_link_options(rnnvm_shared PRIVATE LINKER:-dead_strip)
  else()
    target_link_options(rnnvm_shared PRIVATE LINKER:--gc-sections
      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  endif()
else()
  add_library(rnnvm::rnnvm ALIAS rnnvm_runtime)
endif()

add_subdirectory(backends/cuda)
