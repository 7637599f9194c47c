find_path(RNNVM_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)
find_path(RNNVM_XXHASH_INCLUDE xxhash.h REQUIRED)
find_program(RNNVM_FLATC flatc REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/schema/program_generated.h
  COMMAND ${RNNVM_FLATC} --cpp --scoped-enums -o ${generated}/schema
          ${CMAKE_CURRENT_SOURCE_DIR}/program.fbs
  DEPENDS program.fbs)

rnnvm_sources(sources .)
add_library(rnnvm_schema OBJECT ${sources} ${generated}/schema/program_generated.h)
rnnvm_may_include(rnnvm_schema schema)
rnnvm_compile_by_folder(rnnvm_schema)
target_include_directories(rnnvm_schema SYSTEM PUBLIC
  $<BUILD_INTERFACE:${generated}> $<BUILD_INTERFACE:${RNNVM_FLATBUFFERS_INCLUDE}>)
target_include_directories(rnnvm_schema SYSTEM PRIVATE ${RNNVM_XXHASH_INCLUDE})
# GCC 12 misreads xxHash's inlined loops.
target_compile_options(rnnvm_schema PRIVATE -Wno-array-bounds)
