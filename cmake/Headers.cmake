# The folder RNNVM_HEADERS: the schema's generated code, and the three libraries of the runtime.
#
# Those are only headers, so the host's serve any target. Nothing else of the host is there,
# because its C library's headers would break a cross compiler.

set(RNNVM_HEADERS ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${RNNVM_HEADERS})

function(rnnvm_find_headers variable header package)
  find_path(${variable} ${header} PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ${variable})
    message(FATAL_ERROR "There is no ${header}. Install ${package}, or set ${variable} to the "
      "folder that holds it. The two files of `make amalgamation` need neither.")
  endif()
  string(REGEX REPLACE "/.*" "" name ${header})
  file(CREATE_LINK ${${variable}}/${name} ${RNNVM_HEADERS}/${name} RESULT failure SYMBOLIC)
  if(failure)
    file(COPY ${${variable}}/${name} DESTINATION ${RNNVM_HEADERS})
  endif()
endfunction()

rnnvm_find_headers(RNNVM_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h libflatbuffers-dev)
rnnvm_find_headers(RNNVM_HIGHWAY_INCLUDE hwy/highway.h libhwy-dev)
rnnvm_find_headers(RNNVM_XXHASH_INCLUDE xxhash.h libxxhash-dev)

include(${CMAKE_CURRENT_LIST_DIR}/Schema.cmake)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schema_source})
file(STRINGS ${schema_code} first_line LIMIT_COUNT 1)
if(NOT first_line STREQUAL schema_stamp)
  message(FATAL_ERROR "schema/program.fbs has changed. Run `make schema`, and commit its result.")
endif()
configure_file(${schema_code} ${RNNVM_HEADERS}/schema/program_generated.h COPYONLY)
