find_package(benchmark REQUIRED)

rnnvm_sources(sources .)
if(NOT TARGET rnnvm_compiler)
  list(FILTER sources EXCLUDE REGEX "(dispatch|server)_bench")
endif()
add_executable(rnnvm_benchmarks ${sources})
target_include_directories(rnnvm_benchmarks PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(rnnvm_benchmarks PRIVATE
    $<TARGET_NAME_IF_EXISTS:rnnvm_compiler> rnnvm_runtime benchmark::benchmark_main)
rnnvm_optimize_lightly(rnnvm_benchmarks)
target_include_directories(rnnvm_benchmarks SYSTEM PRIVATE ${RNNVM_HEADERS})
set_source_files_properties(peak.cc PROPERTIES COMPILE_OPTIONS -O3)
