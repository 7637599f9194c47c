# The code that flatc makes of the schema is committed, so that a build needs no flatc.
# Its first line has the schema's hash. Run as a script, this writes it again.

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
set(schema_source ${root}/schema/program.fbs)
set(schema_code ${root}/generated/schema/program_generated.h)
file(READ ${schema_source} text)
string(SHA256 hash "${text}")
set(schema_stamp "// Written by `make schema` from program.fbs, SHA-256 ${hash}.")

if(CMAKE_SCRIPT_MODE_FILE)
  execute_process(COMMAND flatc --cpp --scoped-enums -o ${root}/generated/schema ${schema_source}
                  COMMAND_ERROR_IS_FATAL ANY)
  file(READ ${schema_code} code)
  # It would admit only the FlatBuffers release of this flatc.
  string(REGEX REPLACE "// Ensure the included flatbuffers.h[^;]*;\n\n" "" code "${code}")
  file(WRITE ${schema_code} "${schema_stamp}\n${code}")
endif()
