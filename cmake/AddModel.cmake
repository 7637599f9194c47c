# rnnvm_add_model(TARGET MODEL [NAME name] [FLAGS...])
#
# Compiles MODEL when TARGET is built, with the flags of `rnnvm compile`, and embeds the program.
# A .rvm file is embedded as it is. For "vad.onnx", or NAME vad, the target's sources can include
# "vad_rvm.h", which declares the array vad_rvm and its size vad_rvm_size.

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${PROGRAM} digits HEX)
  file(SIZE ${PROGRAM} size)
  string(REGEX REPLACE "(..)" "0x\\1,\n" bytes "${digits}")
  file(WRITE ${SOURCE} "#include \"${SYMBOL}.h\"
#ifdef _MSC_VER
__declspec(align(64))
#else
__attribute__((aligned(64)))
#endif
const unsigned char ${SYMBOL}[] = {\n${bytes}};
const size_t ${SYMBOL}_size = ${size};\n")
  return()
endif()

cmake_policy(SET CMP0116 NEW)  # Ninja takes a depfile with absolute paths.

function(rnnvm_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 given "" NAME "")
  cmake_path(ABSOLUTE_PATH model NORMALIZE)
  if(NOT DEFINED given_NAME)
    cmake_path(GET model STEM LAST_ONLY given_NAME)
  endif()
  string(MAKE_C_IDENTIFIER ${given_NAME}_rvm symbol)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}_models)
  file(CONFIGURE OUTPUT ${folder}/${symbol}.h @ONLY CONTENT [[
#pragma once
#include <stddef.h>
#ifdef __cplusplus
extern "C" {
#endif
extern const unsigned char @symbol@[];
extern const size_t @symbol@_size;
#ifdef __cplusplus
}
#endif
]])

  if(model MATCHES "\\.rvm$")
    if(given_UNPARSED_ARGUMENTS)
      message(FATAL_ERROR "${model} is compiled already, and takes no flags. Give its model instead.")
    endif()
    set(program ${model})
  else()
    if(TARGET rnnvm::command AND NOT CMAKE_CROSSCOMPILING AND NOT RNNVM_COMMAND)
      set(command $<TARGET_FILE:rnnvm::command>)
    else()
      find_program(RNNVM_COMMAND rnnvm HINTS ${RNNVM_COMMAND_FOLDER} NO_CMAKE_FIND_ROOT_PATH)
      if(NOT RNNVM_COMMAND)
        message(FATAL_ERROR "Compiling ${model} needs the rnnvm command, built for this machine. "
          "Put it on the PATH, set RNNVM_COMMAND to it, or give rnnvm_add_model a .rvm file.")
      endif()
      set(command ${RNNVM_COMMAND})
    endif()
    set(program ${folder}/${symbol}.rvm)
    # An ONNX model may keep its weights in other files.
    add_custom_command(OUTPUT ${program} DEPENDS ${model} ${command} DEPFILE ${program}.d VERBATIM
      COMMAND ${command} compile ${model} -o ${program} --depfile ${program}.d
              ${given_UNPARSED_ARGUMENTS}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  endif()

  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(source ${folder}/${symbol}.cc)
  if(C IN_LIST languages)
    set(source ${folder}/${symbol}.c)
  endif()
  add_custom_command(OUTPUT ${source} DEPENDS ${program} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=${program} -DSOURCE=${source} -DSYMBOL=${symbol}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
  target_sources(${target} PRIVATE ${source})
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
