# A user's project. It finds an installed rnnvm, or fetches it from RNNVM_URL.
cmake_minimum_required(VERSION 3.22)
project(consumer C CXX)

if(RNNVM_URL)
  include(FetchContent)
  set(RNNVM_BUILD_COMPILER OFF CACHE BOOL "")
  set(RNNVM_WITH_OPENBLAS OFF CACHE BOOL "")
  FetchContent_Declare(rnnvm GIT_REPOSITORY ${RNNVM_URL} GIT_TAG ${RNNVM_TAG})
  FetchContent_MakeAvailable(rnnvm)
else()
  find_package(rnnvm REQUIRED)
endif()

add_executable(classify_shared classify.c)
target_link_libraries(classify_shared PRIVATE rnnvm::rnnvm)
add_executable(classify_static classify.c)
target_link_libraries(classify_static PRIVATE rnnvm::static)

add_executable(embedded ${EXAMPLES}/c/embedded.c)
target_link_libraries(embedded PRIVATE rnnvm::static)
rnnvm_add_model(embedded ${MODEL} NAME waveform)

add_executable(eight_threads eight_threads.cc)
target_compile_options(eight_threads PRIVATE -fno-exceptions)
target_link_libraries(eight_threads PRIVATE rnnvm::rnnvm)
