find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET sndfile)

# All of the command but main(), so that tests can call it.
rnnvm_sources(sources cli)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(rnnvm_command STATIC ${sources})
rnnvm_may_include(rnnvm_command tools compiler vm schema kernels/reference platform)
rnnvm_optimize_lightly(rnnvm_command)
rnnvm_compile_by_folder(rnnvm_command)
target_link_libraries(rnnvm_command
  PUBLIC rnnvm_compiler rnnvm_runtime
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::libzip
    PkgConfig::sndfile)
# These are mostly library templates, and none of their code is hot.
set_source_files_properties(cli/command_line.cc cli/json_reports.cc
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<BOOL:${MSVC}>>:-O0>)

add_executable(rnnvm cli/main.cc)
add_executable(rnnvm::command ALIAS rnnvm)
rnnvm_may_include(rnnvm tools platform)
target_link_libraries(rnnvm PRIVATE rnnvm_command)

# Writes docs/operators.md.
add_executable(list_operators EXCLUDE_FROM_ALL scripts/list_operators.cc)
rnnvm_may_include(list_operators compiler schema)
target_link_libraries(list_operators PRIVATE rnnvm_compiler)
