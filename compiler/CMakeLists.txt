find_package(absl REQUIRED)

rnnvm_sources(sources ir passes codegen)
file(GLOB top_sources CONFIGURE_DEPENDS *.cc)
add_library(rnnvm_compiler STATIC ${sources} ${top_sources}
  $<TARGET_OBJECTS:rnnvm_kernels_reference>)
rnnvm_may_include(rnnvm_compiler compiler schema kernels/reference platform/host)
rnnvm_optimize_lightly(rnnvm_compiler)
# An index past the end stops the compiler rather than corrupting its output.
target_compile_definitions(rnnvm_compiler PRIVATE _GLIBCXX_ASSERTIONS)
set_source_files_properties(compile.cc PROPERTIES
  COMPILE_DEFINITIONS RNNVM_VERSION="${PROJECT_VERSION}")
target_link_libraries(rnnvm_compiler PUBLIC rnnvm_schema rnnvm_host absl::int128
  absl::status absl::statusor absl::strings absl::str_format
  absl::flat_hash_map absl::flat_hash_set)

add_subdirectory(import)
rnnvm_compile_by_folder(rnnvm_compiler)
