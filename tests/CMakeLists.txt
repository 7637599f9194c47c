# One GoogleTest executable for each folder, named FOLDER_test.

if(CMAKE_CROSSCOMPILING)
  # The host's library is for another machine, but its source is installed too.
  set(RNNVM_GOOGLETEST_SOURCE /usr/src/googletest CACHE PATH "GoogleTest's source")
  add_subdirectory(${RNNVM_GOOGLETEST_SOURCE} googletest EXCLUDE_FROM_ALL)
  foreach(library gtest gtest_main gmock)
    target_compile_options(${library} PRIVATE -O0)
    if(NOT TARGET GTest::${library})
      add_library(GTest::${library} ALIAS ${library})
    endif()
  endforeach()
else()
  find_package(GTest REQUIRED)
endif()
include(GoogleTest)

# Gives `target` what all test code has: any include, and a quick build.
function(rnnvm_test_settings target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  rnnvm_gnu_options(${target} $<$<CONFIG:Release>:-O0>)
  target_compile_definitions(${target} PRIVATE RNNVM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${target} PRIVATE GTest::gmock GTest::gtest)
  target_include_directories(${target} SYSTEM PRIVATE ${RNNVM_HEADERS})
  # tests/runtime sees only the API, and through the shared library.
  target_link_libraries(${target} PRIVATE
    $<IF:$<STREQUAL:${target},runtime_test>,rnnvm::rnnvm,rnnvm::static>)
  if(EMSCRIPTEN)
    target_link_options(${target} PRIVATE -O1 -sNODERAWFS -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=1MB)
  endif()
endfunction()

# Adds FOLDER_test, linked with those of the named libraries that are built.
# `support` is compiled once, and each executable takes the parts that it uses.
function(rnnvm_add_tests folder)
  rnnvm_sources(sources ${folder})
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_test ${sources})
    foreach(library ${ARGN})
    if(TARGET ${library})
      target_link_libraries(${folder}_test PRIVATE ${library})
    endif()
  endforeach()
  rnnvm_test_settings(${folder}_test)
  target_link_libraries(${folder}_test PRIVATE GTest::gtest_main)
  if(WIN32 OR EMSCRIPTEN)  # Wine and Node take longer to start than most tests to run.
    add_test(NAME ${folder} COMMAND ${folder}_test)
  else()
    gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
      NO_PRETTY_VALUES PROPERTIES ENVIRONMENT RNNVM_VERIFY_IR=1)
  endif()
endfunction()

rnnvm_sources(support_sources support)
if(support_sources AND RNNVM_BUILD_COMPILER)
  add_library(rnnvm_test_support STATIC ${support_sources})
  foreach(library rnnvm_command rnnvm_compiler)
    if(TARGET ${library})
      target_link_libraries(rnnvm_test_support PRIVATE ${library})
    endif()
  endforeach()
  find_package(Protobuf REQUIRED)
  find_library(RNNVM_ONNX_LIBRARY onnx REQUIRED)
  target_compile_definitions(rnnvm_test_support PRIVATE ONNX_NAMESPACE=onnx ONNX_ML=1)
  target_link_libraries(rnnvm_test_support PRIVATE ${RNNVM_ONNX_LIBRARY}
    ${RNNVM_ONNX_PROTO_LIBRARY} protobuf::libprotobuf)
  rnnvm_test_settings(rnnvm_test_support)
endif()

# These three run on every platform.
rnnvm_add_tests(kernels)
rnnvm_add_tests(platform rnnvm_host)
if(RNNVM_WITH_PLUGINS)
  target_compile_definitions(platform_test PRIVATE
    RNNVM_SHARED_LIBRARY="$<TARGET_FILE_NAME:rnnvm_shared>")
  add_dependencies(platform_test rnnvm_shared)
endif()
rnnvm_add_tests(runtime)
add_subdirectory(runtime)
if(TARGET web)
  add_test(NAME JavaScriptModule COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR}
    ${CMAKE_CURRENT_SOURCE_DIR}/web/module_test.mjs ${PROJECT_BINARY_DIR}
    ${CMAKE_CURRENT_SOURCE_DIR}/compatibility/format1)
endif()
if(RNNVM_BUILD_COMPILER)
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
  list(REMOVE_ITEM entries CMakeLists.txt cuda fuzz kernels package platform runtime support)
  foreach(folder IN LISTS entries)
    rnnvm_add_tests(${folder} rnnvm_test_support rnnvm_command rnnvm_compiler)
  endforeach()
endif()

if(RNNVM_BUILD_COMPILER)
  target_compile_definitions(faults_test PRIVATE RNNVM_COMMAND="$<TARGET_FILE:rnnvm>")
  add_dependencies(faults_test rnnvm)
  add_subdirectory(compatibility)
  add_subdirectory(cuda)
  add_subdirectory(fuzz)
endif()
