rnnvm_sources(sources .)
add_library(rnnvm_schema OBJECT ${sources})
rnnvm_may_include(rnnvm_schema schema)
rnnvm_compile_by_folder(rnnvm_schema)
target_include_directories(rnnvm_schema SYSTEM PUBLIC $<BUILD_INTERFACE:${RNNVM_HEADERS}>)
# GCC 12 misreads xxHash's inlined loops.
rnnvm_gnu_options(rnnvm_schema -Wno-array-bounds)
