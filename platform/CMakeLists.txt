file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(rnnvm_platform OBJECT ${sources})
rnnvm_may_include(rnnvm_platform platform)
rnnvm_compile_by_folder(rnnvm_platform)
rnnvm_gnu_options(rnnvm_platform "${RNNVM_COMPACT_CODE}" -ffunction-sections)
# On a 32-bit system, stat() would otherwise fail on large file systems.
target_compile_definitions(rnnvm_platform PRIVATE _FILE_OFFSET_BITS=64)

# What only the compiler and the command need.
rnnvm_sources(host_sources host)
add_library(rnnvm_host STATIC EXCLUDE_FROM_ALL ${host_sources})
rnnvm_may_include(rnnvm_host platform)
rnnvm_optimize_lightly(rnnvm_host)
