# macOS on Apple silicon, with the zig that `make test-macos` installs. Nothing runs.

file(GLOB zig ${CMAKE_CURRENT_LIST_DIR}/../../build/toolchains/zig/lib/*/site-packages/ziglang/zig)
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_VERSION 20)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_C_COMPILER ${zig} cc -target aarch64-macos)
set(CMAKE_CXX_COMPILER ${zig} c++ -target aarch64-macos)
set(CMAKE_CXX_FLAGS_INIT -g0)
foreach(language C CXX)
  set(CMAKE_${language}_ARCHIVE_CREATE "${zig} ar --format=darwin qcs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_FINISH "")
endforeach()
# CMake insists on having one, but only an install would call it.
set(CMAKE_INSTALL_NAME_TOOL false)
