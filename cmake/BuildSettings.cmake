# Language level, warnings and output folders of every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  find_program(RNNVM_CCACHE ccache)
  if(RNNVM_CCACHE AND CMAKE_HOST_UNIX)
    # Relative paths, so that all build folders and clones share their results.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
        CCACHE_NOHASHDIR=1 ${RNNVM_CCACHE})
  endif()
endif()

if(MSVC)
  # Warning 5030 is for GNU's attributes, which it ignores.
  add_compile_options(/permissive- /Zc:preprocessor /utf-8 /bigobj /wd5030)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
else()
  add_compile_options(-Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers)
endif()
if(EMSCRIPTEN)
  add_compile_options(-msimd128)
endif()
# platform/target.h reads these.
add_compile_definitions(
  $<$<BOOL:${RNNVM_ONE_ISA}>:RNNVM_ONE_ISA>
  $<$<NOT:$<BOOL:${RNNVM_WITH_THREADS}>>:RNNVM_NO_THREADS>
  $<$<NOT:$<BOOL:${RNNVM_WITH_PLUGINS}>>:RNNVM_NO_PLUGINS>)
if(RNNVM_SANITIZE)
  add_compile_options(-fsanitize=${RNNVM_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RNNVM_SANITIZE})
endif()

if(RNNVM_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Flags that only GCC and Clang know.
function(rnnvm_gnu_options target)
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE "${ARGN}")
  endif()
endfunction()

# For code outside the time steps, where -O3 only makes the build slower.
function(rnnvm_optimize_lightly target)
  rnnvm_gnu_options(${target} $<$<CONFIG:Release>:-O1>)
  if(RNNVM_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # In a large unit, GCC spends a sixth of its time on these and on collecting garbage.
    target_compile_options(${target} PRIVATE -fno-inline-functions-called-once -fno-tree-pta
      -fno-ipa-modref --param=early-inlining-insns=3 --param=ggc-min-heapsize=786432)
  endif()
endfunction()

# For the runtime outside its inner loops, where -O3 only makes it larger.
set(RNNVM_COMPACT_CODE "$<$<CONFIG:Release>:-O2;-ftree-vectorize>")

# For each binary that is installed. CMake would otherwise pad its RUNPATH in the
# build tree with empty entries, which the loader reads as the current folder.
function(rnnvm_link_as_installed target)
  set_target_properties(${target} PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

# Sets `out` to the C++ sources in the given folders and below them.
function(rnnvm_sources out)
  list(TRANSFORM ARGN APPEND "/*.cc" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${patterns})
  list(TRANSFORM found REPLACE "/\\./" "/")
  set(${out} ${found} PARENT_SCOPE)
endfunction()

# Compiles the sources of each folder as one translation unit, which parses and
# instantiates what they share only once. Names in anonymous namespaces must
# therefore differ within a folder. A file with its own flags stays apart.
function(rnnvm_compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${RNNVM_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
endfunction()
