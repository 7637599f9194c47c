# Defines rnnvm::rnnvm (shared) and rnnvm::static.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/rnnvm-targets.cmake)
